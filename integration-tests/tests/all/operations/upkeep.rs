//! `history`, `undo`, `maintain` and `cleanup`.

use reglaze_integration_tests::{Outcome, Project, eventually};
use serde_json::Value;

use crate::samples::*;

fn undo(project: &Project, result: &Value) -> Outcome {
    project.reglaze(&["undo", request_id(result), "--yes"])
}

fn appending(more: &str) -> Project {
    Project::new(&format!("{}write_strategy = 'append'\n{more}", from_inbox("log")))
}

fn append(project: &mut Project, id: u32) -> Value {
    project.write(&format!("inbox/log/{id}.csv"), format!("id,note\n{id},a\n"));
    project.run("log", &[])
}

#[test]
fn undo_steps_back_through_the_requests_that_history_lists() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, ""));
    let table = project.table("visits");
    let mut steps = Vec::new();
    for (start, end) in [("2024-01-01", "2025-01-01"), ("2024-02-01", "2024-02-20"), ("2024-02-10", "2024-03-01")] {
        database.execute("update visits set note = md5(note)");
        steps.push((table.rows(), project.run("visits", &between(start, end))));
    }
    let ids: Vec<_> = steps.iter().map(|(_, result)| request_id(result)).collect();
    project.reglaze(&["history", "visits"]).ok().says(&ids).says(&["2024-02-10", "2024-03-01"]);

    undo(&project, &steps[1].1).exits(1).says(&["later"]);
    assert_ne!(project.reglaze(&["undo", ids[2]]).code, Some(0), "it needs --yes");
    assert_eq!(table.version(), Some(2));
    for (before, result) in steps.iter().rev() {
        undo(&project, result).ok();
        assert_same(&table.rows(), before);
    }
    undo(&project, &steps[1].1).exits(1);
}

#[test]
fn undo_takes_back_a_whole_backfill_in_one_commit_and_keeps_a_later_window() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, ""));
    project.run("visits", &[]);
    database.execute("create table before as table visits; update visits set note = 'bad'");
    let backfill = [&["visits", "--batch-size=1w"][..], &between("2024-01-10", "2024-02-01")].concat();
    let results = project.begin(&backfill).wait().ok().results();
    let later = project.run("visits", &["--start-cursor=2024-04-05"]);
    undo(&project, &results[0]).ok();
    database.execute("update before set note = 'bad' where day >= '2024-04-05'");
    assert_same(&project.table("visits").rows(), &database.rows("table before"));
    assert_eq!(project.table("visits").version(), later["version"].as_u64().map(|version| version + 1));
}

#[test]
fn undo_of_a_reload_brings_back_the_columns() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, ""));
    project.run("visits", &[]);
    let before = project.table("visits").rows();
    database.execute("alter table visits drop note, alter id type text");
    let reload = project.run("visits", &["--reload", "--yes"]);
    undo(&project, &reload).ok();
    assert_same(&project.table("visits").rows(), &before);
}

#[test]
fn undo_winds_a_stream_back_so_that_its_batches_come_again() {
    let mut project = appending("");
    let (first, second) = (append(&mut project, 1), append(&mut project, 2));
    undo(&project, &first).exits(1);
    undo(&project, &second).ok();
    undo(&project, &first).ok();
    assert_eq!(project.table("log").count(), 0);
    project.reglaze(&["maintain"]).ok();
    append(&mut project, 3);
    assert_eq!(project.table("log").select(&["id"]), ["1", "2", "3"]);
}

#[test]
fn undo_is_refused_once_the_replaced_files_are_gone() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, "retain = '0d'"));
    project.run("visits", &[]);
    database.execute("delete from visits where id = 1999");
    let result = project.run("visits", &[]);
    project.reglaze(&["maintain"]).ok();
    undo(&project, &result).exits(1);
    assert_mirrors(&project, &database, "visits");
}

#[test]
fn maintain_keeps_a_streams_progress_across_a_checkpoint() {
    let mut project = appending("retain = '0d'");
    (0..11).for_each(|id| drop(append(&mut project, id)));
    let (table, rows) = (project.table("log"), project.table("log").rows());
    project.reglaze(&["maintain"]).ok();
    assert_eq!((table.files().len(), table.stored_files(), table.rows()), (1, table.files(), rows));
    assert!(table.actions(11, "add").iter().all(|file| file["dataChange"] == false));
    assert_eq!(append(&mut project, 11)["rows_read"], 1);
}

#[test]
fn maintain_keeps_fingerprints_and_the_versions_within_retain() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, "lookback = '1 year'"));
    project.run("visits", &[]);
    project.configure(&format!("{}{BY_DAY}lookback = '1 year'", database.flow("visits")));
    project.reglaze(&["maintain"]).ok();
    let table = project.table("visits");
    assert_eq!(table.files().len(), 1);
    assert_same(&table.rows_at(0), &table.rows());
    assert_eq!(project.run("visits", &[])["status"], "unchanged");
    project.reglaze(&["maintain"]).ok();
    assert_eq!(table.version(), Some(1));
}

#[test]
fn cleanup_and_maintain_spare_the_files_of_a_load_that_is_running() {
    let database = visits();
    let gate = database.session();
    let lock = format!("hashtext('{}')", database.schema());
    database.execute(&format!(
        "create view gated as select * from visits
           where case when id = 1999 then pg_advisory_xact_lock_shared({lock})::text = '' else true end"
    ));
    let flow = format!("{}{BY_DAY}slices = 4\nretain = '0d'\nretries = 0", database.flow("gated"));
    let mut project = Project::new(&flow);
    project.run("gated", &["--end-cursor=2024-01-03"]);
    let table = project.table("gated");

    gate.execute(&format!("select pg_advisory_lock({lock})"));
    let run = project.begin(&[&["gated"][..], &between("2024-01-02", "2024-04-10")].concat());
    eventually("some slices are written", || table.stored_files().len() > 1);
    project.reglaze(&["cleanup"]).ok();
    let maintain = project.spawn(&["maintain"]);
    eventually("maintain is under way", || project.reglaze(&["status"]).stdout.contains("compact"));
    drop(gate);
    assert_eq!(run.wait().ok().result()["version"], 1);
    maintain.wait().ok();
    assert_mirrors(&project, &database, "gated");
    assert_eq!((table.files().len(), table.stored_files()), (1, table.files()));
}

#[test]
fn a_refused_undo_is_not_retried_as_a_load() {
    let mut project = appending("");
    let first = append(&mut project, 1);
    append(&mut project, 2);
    let refused = project.reglaze(&["undo", request_id(&first), "--yes", "--json"]).exits(1).result();
    project.write("inbox/log/3.csv", "id,note\n3,a\n");
    project.reglaze(&["retry", request_id(&refused)]).exits(1).says(&["reglaze undo"]);
    assert_eq!(project.table("log").select(&["id"]), ["1", "2"]);
}

#[test]
fn undo_never_puts_files_back_under_columns_of_other_types() {
    let mut project = Project::new(&(from_inbox("t") + BY_DAY));
    let table = project.table("t");
    project.write("inbox/t/rows.csv", "day,id\n2024-01-01,1\n");
    project.run("t", &[]);
    project.write("inbox/t/rows.csv", "day,id\n2024-06-01,2\n");
    let emptied = project.run("t", &between("2024-01-01", "2024-02-01"));
    project.write("inbox/t/rows.csv", "day,id\n2024-06-01,two\n");
    let reload = project.run("t", &["--reload", "--yes"]);
    undo(&project, &emptied).exits(1).says(&["columns"]);

    let undone = project.reglaze(&["undo", request_id(&reload), "--yes", "--json"]).ok().result();
    assert_eq!(table.count(), 0);
    undo(&project, &undone).ok();
    assert_eq!(table.rows(), ["2024-06-01|two"]);
}

/// The flows `log` and `other`, which both append to the table `log`.
fn sharing_a_table(of_log: &str, of_other: &str) -> Project {
    let other = from_inbox("other").replace("table = 'other'", "table = 'log'");
    let project = appending(&format!("{of_log}\n{other}write_strategy = 'append'\n{of_other}"));
    project.write("inbox/other/9.csv", "id,note\n9,a\n");
    project
}

#[test]
fn undo_winds_back_the_stream_that_the_request_moved_whichever_flow_names_the_table() {
    let mut project = sharing_a_table("", "");
    let first = append(&mut project, 1);
    project.reglaze(&["undo", request_id(&first), "--flow=other", "--yes"]).ok();
    append(&mut project, 2);
    assert_eq!(project.table("log").select(&["id"]), ["1", "2"]);
}

#[test]
fn a_reload_winds_back_the_other_streams_of_its_table_and_its_undo_winds_them_on() {
    let mut project = sharing_a_table("", "");
    let table = project.table("log");
    append(&mut project, 1);
    project.reglaze(&["run", "other"]).ok();
    let reload = project.run("log", &["--reload", "--yes"]);
    undo(&project, &reload).ok();
    project.reglaze(&["run"]).ok();
    assert_eq!(table.select(&["id"]), ["1", "9"]);

    project.run("log", &["--reload", "--yes"]);
    assert_eq!(table.select(&["id"]), ["1"]);
    project.reglaze(&["run"]).ok();
    assert_eq!(table.select(&["id"]), ["1", "9"]);
}

#[test]
fn maintain_keeps_to_the_longest_retain_of_a_tables_flows() {
    let mut project = sharing_a_table("retain = '30d'", "retain = '0d'");
    append(&mut project, 1);
    append(&mut project, 2);
    project.reglaze(&["maintain", "other"]).ok();
    let table = project.table("log");
    assert_eq!((table.files().len(), table.stored_files().len()), (1, 3));
}
