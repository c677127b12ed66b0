//! Child processes that never outlive their test.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{PATIENCE, eventually, unique};

/// The `reglaze` that was built with this test, or the one in `REGLAZE_TEST_BINARY`.
pub fn binary() -> PathBuf {
    let beside_the_test = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("reglaze");
    let path = std::env::var_os("REGLAZE_TEST_BINARY").map_or_else(beside_the_test, PathBuf::from);
    assert!(path.exists(), "{} is not built; run the tests with scripts/test", path.display());
    path
}

/// Is killed when dropped, and shows its output if the test is failing.
pub struct Process {
    child: Child,
    arguments: String,
    /// Output goes to files, so a child never waits for a reader.
    logs: PathBuf,
    reported: bool,
}

impl Process {
    pub fn start(mut command: Command, log_folder: &Path) -> Self {
        std::fs::create_dir_all(log_folder).unwrap();
        let logs = log_folder.join(unique("process"));
        let file = |extension| std::fs::File::create(logs.with_extension(extension)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).spawn().unwrap();
        let arguments = command.get_args().map(|argument| argument.to_string_lossy()).collect::<Vec<_>>().join(" ");
        Self { child, arguments, logs, reported: false }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once a child has been waited for, its id may belong to another process.
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Sends SIGKILL, and returns when the process is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    /// Kills it as soon after `moment` as it can be caught, unless it ends first.
    pub fn kill_when(mut self, mut moment: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while self.is_running() && !moment() {
            assert!(Instant::now() < deadline, "`{}` hangs", self.arguments);
            std::thread::sleep(Duration::from_micros(500));
        }
        self.kill();
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Outcome {
        let read = |extension| std::fs::read(self.logs.with_extension(extension)).unwrap_or_default();
        let text = |extension| String::from_utf8_lossy(&read(extension)).into_owned();
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        Outcome { arguments: self.arguments.clone(), code, stdout: text("out"), stderr: text("err") }
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        eventually(&format!("`{}` ends", self.arguments), || !self.is_running());
        self.reported = true;
        let outcome = self.output();
        assert!(!outcome.stderr.contains("panicked at"), "{outcome}");
        outcome
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && !self.reported {
            eprintln!("{}", self.output());
        }
    }
}

pub struct Outcome {
    arguments: String,
    /// `None` while the process runs, and after a signal has ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Each of `words` is in one of the two outputs.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stdout.contains(word) || self.stderr.contains(word), "{word:?} is missing from {self}");
        }
        self
    }

    /// The lines that `--json` printed.
    #[track_caller]
    pub fn results(&self) -> Vec<Value> {
        let parsed: Result<_, _> = self.stdout.lines().map(serde_json::from_str).collect();
        parsed.unwrap_or_else(|error| panic!("{error} in {self}"))
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        let mut results = self.results();
        assert_eq!(results.len(), 1, "{self}");
        results.remove(0)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arguments, code, stdout, stderr } = self;
        write!(f, "`{arguments}`, exit status {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
