//! What works on a fresh machine, with no server and no settings.

use std::path::Path;
use std::process::Command;

/// The exit status, standard output and standard error.
fn reglaze(folder: &Path, arguments: &[&str]) -> (i32, String, String) {
    let done = Command::new(env!("CARGO_BIN_EXE_reglaze")).args(arguments).current_dir(folder).output().unwrap();
    (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

#[test]
fn the_demo_leaves_a_project_that_the_other_commands_work_in() {
    let folder = tempfile::tempdir().unwrap();
    let (status, shown, errors) = reglaze(folder.path(), &["demo"]);
    assert_eq!((status, errors.as_str()), (0, ""));
    assert!(shown.contains("unchanged") && shown.contains("1 stale"), "{shown}");
    assert!(shown.lines().any(|line| line.starts_with('-') && line.contains("Perth")), "{shown}");

    let project = folder.path().join("reglaze-demo");
    let (_, items, _) = reglaze(&project, &["query", "--json", "SELECT item FROM carts ORDER BY item"]);
    assert_eq!(items, "{\"item\":\"beans\"}\n{\"item\":\"milk\"}\n{\"item\":\"tea\"}\n");
    let floats =
        "SELECT CAST('NaN' AS double) a, CAST('-inf' AS double) b, CAST(0.1 AS float) c, CAST(NULL AS double) d";
    let (_, floats, _) = reglaze(&project, &["query", "--json", floats]);
    assert_eq!(floats.trim(), r#"{"a":"NaN","b":"-Infinity","c":0.1,"d":null}"#);
    assert_eq!(reglaze(&project, &["verify"]).0, 0);
    assert_eq!(reglaze(&project, &["history", "deliveries", "--json"]).1.lines().count(), 2);
}

#[test]
fn a_missing_settings_file_is_a_bad_command_line() {
    let (status, shown, errors) = reglaze(tempfile::tempdir().unwrap().path(), &["run"]);
    assert_eq!((status, shown.as_str()), (2, ""));
    assert!(errors.contains("reglaze.toml"), "{errors}");
}

#[test]
fn editors_and_shells_get_their_files() {
    let schema: serde_json::Value = serde_json::from_str(&reglaze(Path::new("."), &["schema"]).1).unwrap();
    assert!(schema["properties"]["flows"].is_object());
    assert!(reglaze(Path::new("."), &["completions", "bash"]).1.contains("--start-cursor"));
}
