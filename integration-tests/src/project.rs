//! A `reglaze.toml` in a temporary folder, and the commands that are run on it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, Process, Table, binary, server, unique};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// `reglaze run`
    Run,
    /// `reglaze submit --wait`, with a coordinator and two workers that start with the first request.
    Kafka,
}

/// The settings get a `[kafka]` table, the PostgreSQL connection `app`, the Delta connection `lake` and the files
/// connection `inbox`, unless they have their own.
pub struct Project {
    // Comes first, so that the processes end before their folder goes.
    fleet: Vec<Process>,
    folder: TempDir,
    route: Route,
    on_s3: bool,
    prefix: String,
    variables: Vec<(String, String)>,
}

impl Project {
    pub fn new(settings: &str) -> Self {
        Self::on(Route::Run, settings)
    }

    pub fn on(route: Route, settings: &str) -> Self {
        Self::create(route, false, settings)
    }

    /// Keeps the tables of `lake` in a bucket.
    pub fn on_s3(route: Route, settings: &str) -> Self {
        Self::create(route, true, settings)
    }

    fn create(route: Route, on_s3: bool, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut project = Self { fleet: vec![], folder, route, on_s3, prefix: unique("test"), variables: vec![] };
        project.configure(settings);
        project
    }

    /// Replaces the settings, and stops the processes that have read the old ones.
    pub fn configure(&mut self, settings: &str) {
        self.stop_fleet();
        let prefix = &self.prefix;
        let lake = match self.on_s3 {
            false => "url = 'lake'".to_owned(),
            true => format!(
                "url = 's3://lake/{prefix}'\n\
                 options = {{ endpoint = '{}', access_key_id = 'testkey', secret_access_key = 'testsecret' }}",
                server("S3")
            ),
        };
        let mut text = settings.to_owned();
        for (table, body) in [
            ("[kafka]", format!("brokers = '{}'\ntopic_prefix = '{prefix}'\njob_partitions = 6", server("KAFKA"))),
            ("[connections.app]", format!("kind = 'postgres'\nurl = '{}'", server("POSTGRES"))),
            ("[connections.lake]", format!("kind = 'delta'\n{lake}")),
            ("[connections.inbox]", "kind = 'files'\nurl = 'inbox'".to_owned()),
        ] {
            if !settings.contains(table) {
                text += &format!("\n{table}\n{body}\n");
            }
        }
        self.write("reglaze.toml", text);
    }

    /// Starts the names of this project's topics and consumer groups.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A process that is watching the folder must not see half a file.
        let partial = self.path(unique(".partial"));
        std::fs::write(&partial, content).unwrap();
        std::fs::rename(partial, path).unwrap();
    }

    /// Every file below one of the project's folders, sorted.
    pub fn files_in(&self, relative: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path(relative)).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            entries.flat_map(|path| if path.is_dir() { self.files_in(path) } else { vec![path] }).collect();
        files.sort();
        files
    }

    /// Sets an environment variable for the processes that start from now on.
    pub fn set(&mut self, variable: &str, value: &str) {
        self.variables.push((variable.to_owned(), value.to_owned()));
    }

    pub fn table(&self, name: &str) -> Table {
        match self.on_s3 {
            false => Table::in_folder(&self.path("lake").join(name)),
            true => Table::on_s3(&format!("{}/{name}", self.prefix)),
        }
    }

    /// Runs `program` in the project's folder, with none of the user's credentials or telemetry settings.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.folder.path()).env_clear().env("HOME", self.folder.path());
        command.envs(std::env::vars().filter(|(name, _)| ["PATH", "TMPDIR", "RUST_LOG"].contains(&name.as_str())));
        command.env("AWS_EC2_METADATA_DISABLED", "true").envs(self.variables.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(arguments);
        command
    }

    /// The output of every process stays in the project's `logs` folder.
    pub fn start(&self, command: Command) -> Process {
        Process::start(command, &self.path("logs"))
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        self.start(self.command(arguments))
    }

    #[track_caller]
    pub fn reglaze(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).wait()
    }

    /// Starts `run` or `submit --wait`, with `--json`.
    pub fn begin(&mut self, arguments: &[&str]) -> Process {
        if self.route == Route::Kafka && self.fleet.is_empty() {
            self.fleet = ["coordinator", "worker", "worker"].map(|role| self.spawn(&[role])).into();
        }
        let verb: &[&str] = if self.route == Route::Run { &["run"] } else { &["submit", "--wait"] };
        self.spawn(&[verb, &["--json"], arguments].concat())
    }

    /// Runs one window of a flow whose table has the flow's name. It must succeed in at most one commit, and the
    /// counts that it reports must be true.
    #[track_caller]
    pub fn run(&mut self, flow: &str, arguments: &[&str]) -> Value {
        let table = self.table(flow);
        let (version, rows) = (table.version(), table.count());
        let outcome = self.begin(&[&[flow], arguments].concat()).wait().ok();
        let result = outcome.result();
        let next = Some(version.map_or(0, |version| version + 1));
        if result["status"] == "committed" {
            assert_eq!((table.version(), result["version"].as_u64()), (next, next), "{outcome}");
        } else {
            assert!([version, next].contains(&table.version()), "more than one commit: {outcome}");
        }
        let count = |name: &str| result[name].as_i64().unwrap_or(0);
        assert_eq!(table.count() as i64 - rows as i64, count("rows_written") - count("rows_deleted"), "{outcome}");
        result
    }

    /// The run must fail, say each of `naming`, and leave the table as it was.
    #[track_caller]
    pub fn fails(&mut self, flow: &str, arguments: &[&str], naming: &[&str]) -> Outcome {
        let table = self.table(flow);
        let before = (table.version(), table.rows());
        let outcome = self.begin(&[&[flow], arguments].concat()).wait().exits(1).says(naming);
        assert_eq!(outcome.result()["status"], "failed", "{outcome}");
        assert_eq!((table.version(), table.rows()), before, "{outcome}");
        outcome
    }

    /// Lets each process leave its consumer group, so that the next fleet need not wait for it.
    fn stop_fleet(&mut self) {
        self.fleet.iter_mut().for_each(|process| process.signal(rustix::process::Signal::TERM));
        self.fleet.drain(..).for_each(|process| drop(process.wait()));
    }
}
