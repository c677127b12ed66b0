//! Key groups: their cost, their size, and the batches that are refused.

use reglaze_integration_tests::{Postgres, Project};

use crate::samples::*;

pub(super) const BY_ORDER: &str =
    "write_strategy = 'replace_using'\nreplace_using = ['order']\nsequence_by = 'version'\n";

pub(super) fn send(project: &Project, name: &str, rows: impl IntoIterator<Item = (u32, u32, u32)>) {
    let lines: String = rows.into_iter().map(|(order, version, item)| format!("{order},{version},{item}\n")).collect();
    project.write(&format!("inbox/lines/{name}.csv"), format!("order,version,item\n{lines}"));
}

fn lines(more: &str) -> Project {
    Project::new(&format!("{SMALL_SIZES}{}{BY_ORDER}{more}", from_inbox("lines")))
}

#[test]
fn one_group_may_be_many_times_the_memory() {
    let mut project = lines("");
    send(&project, "1", (0..30_000).map(|item| (7, 1, item)).chain([(6, 1, 0), (8, 1, 0)]));
    project.run("lines", &[]);
    send(&project, "2", (0..20_000).map(|item| (7, 2, item)));
    send(&project, "3", (0..10_000).map(|item| (7, 1, item)));
    let result = project.run("lines", &[]);
    assert_eq!([&result["rows_deleted"], &result["rows_written"], &result["rows_stale"]], [30_000, 20_000, 10_000]);
    let mut groups = project.table("lines").select(&["order", "version"]);
    groups.dedup();
    assert_eq!(groups, ["6|1", "7|2", "8|1"]);
}

#[test]
fn a_batch_may_have_more_keys_than_fit_in_memory() {
    let mut project = lines("");
    // With files of the usual size, one job has all of the keys.
    project.configure(&format!("[resources]\nmemory = '2MiB'\n{}{BY_ORDER}", from_inbox("lines")));
    send(&project, "1", (0..10_000).map(|order| (order, 1, 0)));
    project.run("lines", &[]);
    send(&project, "2", (0..10_000).rev().map(|order| (order, order % 2 * 2, 1)));
    assert_eq!(project.run("lines", &[])["rows_stale"], 5000);
    let mut due: Vec<_> = (0..10_000).map(|order| format!("{order}|{}|{}", 1 + order % 2, order % 2)).collect();
    due.sort();
    assert_same(&project.table("lines").rows(), &due);
}

#[test]
fn files_that_no_key_touches_are_neither_read_nor_rewritten() {
    let mut project = lines("");
    send(&project, "1", (0..8000).map(|item| (item * 7 % 4000, 1, item)));
    project.run("lines", &[]);
    let files = project.table("lines").actions(0, "add");
    assert!(files.len() > 5);

    // A run that opened one of the others would fail.
    let is_touched = |file: &&serde_json::Value| {
        let statistics: serde_json::Value = serde_json::from_str(file["stats"].as_str().unwrap()).unwrap();
        statistics["minValues"]["order"] == 0 || statistics["maxValues"]["order"] == 3999
    };
    let others = files.iter().filter(|file| !is_touched(file));
    let others: Vec<_> = others.map(|file| project.path("lake/lines").join(file["path"].as_str().unwrap())).collect();
    others.iter().for_each(|path| std::fs::rename(path, path.with_extension("away")).unwrap());
    send(&project, "2", [(0, 2, 0), (3999, 2, 0)]);
    assert_eq!(project.begin(&["lines"]).wait().ok().result()["files_removed"], 2);
    others.iter().for_each(|path| std::fs::rename(path.with_extension("away"), path).unwrap());
    assert_eq!(project.table("lines").count(), 7998);
}

#[test]
fn a_bad_batch_is_named_and_holds_back_the_good_ones_until_it_is_mended() {
    let mut project = lines("");
    send(&project, "1", [(1, 1, 1)]);
    project.run("lines", &[]);
    send(&project, "2", [(2, 1, 1)]);
    for (content, fault) in [
        ("order,version,item\n1,2,1\n1,,2\n", "\"version\""),
        ("version,item\n2,1\n", "\"order\""),
        ("order,version,item\n1,2,one\n", "\"item\""),
    ] {
        project.write("inbox/lines/third.csv", content);
        project.fails("lines", &[], &["third.csv", fault]);
    }
    send(&project, "third", [(1, 2, 2)]);
    project.run("lines", &[]);
    assert_eq!(project.table("lines").rows(), ["1|2|2", "2|1|1"]);
}

#[test]
fn no_row_of_a_skipped_batch_is_kept_however_late_its_fault_comes() {
    for strategy in [BY_ORDER, "write_strategy = 'merge'\nmerge_keys = ['order']\nsequence_by = 'version'\n"] {
        let mut project = Project::new(&format!("{SMALL_SIZES}{}{strategy}on_bad_batch = 'skip'", from_inbox("lines")));
        send(&project, "1", [(1, 1, 1)]);
        let many: String = (0..4000).map(|order| format!("{order},5,0\n")).collect();
        let fault = if strategy == BY_ORDER { "3999,,0" } else { "3999,5,1" };
        project.write("inbox/lines/2.csv", format!("order,version,item\n{many}{fault}\n"));
        send(&project, "3", [(2, 1, 1)]);
        project.begin(&["lines"]).wait().ok().says(&["2.csv"]);
        assert_eq!(project.table("lines").rows(), ["1|1|1", "2|1|1"]);
        assert_eq!(project.run("lines", &[])["status"], "skipped");
    }
}

#[test]
fn a_second_flow_is_refused_whatever_its_strategy_and_even_for_a_reload() {
    let mut project = lines("");
    send(&project, "1", [(1, 1, 1)]);
    project.run("lines", &[]);
    for strategy in [BY_ORDER, "write_strategy = 'overwrite'"] {
        project.configure(&(from_inbox("lines").replace("flows.lines", "flows.rival") + strategy));
        project.reglaze(&["run"]).exits(1).says(&["rival", "\"lines\""]);
        project.reglaze(&["run", "--reload", "--yes"]).exits(1).says(&["rival", "\"lines\""]);
    }
    assert_eq!(project.table("lines").version(), Some(0));
}

#[test]
fn a_database_gives_whole_groups_in_slices_and_with_a_null_key() {
    let database = Postgres::with(
        r#"create table lines as select nullif(i % 500, 0) as "order", i as version from generate_series(1, 3000) i;
           create index on lines (version); analyze lines"#,
    );
    let mut project = Project::new(&format!(
        "{SMALL_SIZES}{}{BY_ORDER}cursor_column = 'version'\nslices = 4",
        database.flow("lines")
    ));
    project.run("lines", &[]);
    database.execute(
        "update lines set version = version + 5000 where version in (500, 17); delete from lines where version = 517",
    );
    project.run("lines", &[]);
    assert_mirrors(&project, &database, "lines");
    assert_eq!(project.run("lines", &[])["status"], "unchanged");
}
