//! Requests that take too long, are cancelled, or are tried again.

use reglaze_integration_tests::{Project, Route, eventually};
use serde_json::{Value, json};

use crate::samples::*;

fn held(route: Route, more: &str) -> Project {
    let project = Project::on(route, &format!("{HELD}{BY_DAY}{more}"));
    project.write("held.jsonl", r#"{"day": "2024-01-01"}"#);
    hold(&project);
    project
}

fn status(project: &Project, id: &str) -> Value {
    project.reglaze(&["status", id, "--json"]).result()
}

#[test]
fn a_run_that_outlasts_its_timeout_fails_and_frees_the_table() {
    let mut project = held(Route::Run, "timeout = '1s'");
    project.fails("held", &[], &["timeout"]);
    release(&project);
    project.configure(&format!("{HELD}{BY_DAY}"));
    assert_eq!(project.run("held", &[])["rows_written"], 1);
}

#[test]
fn a_cancelled_request_commits_nothing_until_it_is_retried_on_both_routes() {
    for route in [Route::Run, Route::Kafka] {
        let mut project = held(route, "");
        let run = project.begin(&["held"]);
        wait_until_held(&project);
        let running = project.reglaze(&["status", "--json"]).ok().result();
        assert_eq!(running["status"], "running");
        let id = request_id(&running);
        project.reglaze(&["cancel", id]).ok();
        assert_eq!(run.wait().exits(1).result()["status"], "cancelled");
        release(&project);
        assert_eq!(
            (status(&project, id)["status"].clone(), project.table("held").version()),
            (json!("cancelled"), None)
        );

        project.reglaze(&["retry", id]).ok();
        eventually("the retry commits", || project.table("held").count() == 1);
    }
}

#[test]
fn retry_runs_what_a_backfill_left_undone() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, "checks = { not_null = ['note'] }"));
    database.execute("update visits set note = null where id = 900");
    let backfill = [&["visits", "--batch-size=1 month"][..], &between("2024-01-01", "2024-05-01")].concat();
    let results = project.begin(&backfill).wait().exits(1).results();
    assert_eq!([&results[0]["status"], &results[1]["status"]], ["committed", "failed"]);
    let id = request_id(&results[1]);
    project.reglaze(&["status", id]).says(&["failed", "not_null"]);

    database.execute("update visits set note = 'mended' where id in (0, 900)");
    project.reglaze(&["retry", id]).ok();
    database.execute("update visits set note = md5('0') where id = 0");
    assert_mirrors(&project, &database, "visits");
    assert_eq!(project.table("visits").version(), Some(3));
}

#[test]
fn retry_keeps_its_window_although_the_table_has_moved_on() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, "lookback = '2d'\nchecks = { not_null = ['note'] }"));
    project.run("visits", &[]);
    database
        .execute("update visits set note = null where id = 1950; insert into visits values (2000, '2024-06-01', 'a')");
    let failed = project.fails("visits", &[], &["not_null"]).result();
    let later = project.run("visits", &["--start-cursor=2024-05-01"]);
    database.execute("update visits set note = 'mended' where id = 1950");
    project.reglaze(&["retry", request_id(&failed)]).ok();
    assert_mirrors(&project, &database, "visits");
    project.reglaze(&["retry", request_id(&later)]).exits(1).says(&["committed"]);
}

#[test]
fn retry_falls_back_on_keys_where_the_table_has_no_cursor_value() {
    let flow = from_inbox("t")
        + "write_strategy = 'merge_overwrite'\nreplace_by_watermark = true\ncursor_column = 'day'\nlookback = '1d'\n\
           types = { day = 'date' }\n";
    let mut project = Project::new(&flow);
    project.write("inbox/t/rows.csv", "id,day\n1,\n2,\n");
    project.run("t", &[]);
    project.write("inbox/t/rows.csv", "id,day\n2,2024-01-01\n");
    let failed = project.fails("t", &[], &["merge_keys"]).result();
    project.configure(&format!("{flow}merge_keys = ['id']"));
    project.reglaze(&["retry", request_id(&failed)]).ok();
    assert_eq!(project.table("t").rows(), ["1|NULL", "2|2024-01-01"]);
}

#[test]
fn a_run_whose_dependency_failed_can_be_retried_but_a_refused_one_cannot() {
    let flow = |name: &str| format!("{}write_strategy = 'overwrite'\n", from_inbox(name));
    let mut project = Project::new(&format!("{}{}depends_on = ['parent']", flow("parent"), flow("child")));
    project.write("inbox/child/rows.csv", "id,note\n1,a\n");
    let refused = project.begin(&["child", "--start-cursor=1"]).wait().exits(2).result();
    project.reglaze(&["retry", request_id(&refused)]).exits(1).says(&["refused"]);

    let results = project.begin(&[]).wait().exits(1).results();
    project.write("inbox/parent/rows.csv", "id,note\n1,a\n");
    for result in &results {
        project.reglaze(&["retry", request_id(result)]).ok();
    }
    assert_eq!(project.table("child").rows(), ["1|a"]);
}
