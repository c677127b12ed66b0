//! A run costs what has changed, and never takes a change for none.

use reglaze_integration_tests::{Postgres, Project};

use crate::samples::*;

const WHOLE_YEAR: &str = "lookback = '1 year'\n";

fn loaded(more: &str) -> (Postgres, Project) {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, more));
    project.run("visits", &[]);
    (database, project)
}

#[test]
fn the_same_rows_are_unchanged_in_any_order_and_any_slices() {
    let (database, mut project) = loaded(WHOLE_YEAR);
    let stored = project.files_in("lake");
    for (statement, slices) in [
        ("create index by_note on visits (note); cluster visits using by_note", 5),
        ("create index on visits (day); analyze visits", 7),
        ("", 1),
    ] {
        database.execute(statement);
        project.configure(&visits_by_day(&database, &format!("{WHOLE_YEAR}slices = {slices}")));
        assert_eq!(project.run("visits", &[])["status"], "unchanged");
        assert_eq!(project.run("visits", &between("2024-01-17", "2024-03-03"))["status"], "unchanged");
    }
    assert_eq!(project.files_in("lake"), stored);
}

#[test]
fn one_changed_row_rewrites_one_file() {
    let (database, mut project) = loaded(WHOLE_YEAR);
    assert!(project.table("visits").files().len() > 4);
    for (id, statement) in [(700, ""), (1500, "create index on visits (day); analyze visits")] {
        database.execute(&format!("update visits set note = 'mended' where id = {id}; {statement}"));
        assert_eq!(project.run("visits", &[])["files_removed"], 1);
        assert_mirrors(&project, &database, "visits");
    }
}

#[test]
fn changes_that_keep_counts_and_sums_are_seen() {
    let database = Postgres::with(
        "create table t (day date, a text, b text);
         insert into t values ('2024-01-01', 'x', 'y'), ('2024-01-01', 'p', 'q'), ('2024-01-01', 'ab', null)",
    );
    let mut project = Project::new(&(database.flow("t") + BY_DAY));
    for statement in [
        "",
        "update t set a = b, b = a where a = 'x'",
        "update t set b = case b when 'x' then 'q' when 'q' then 'x' end",
        "update t set b = '' where b is null",
        "update t set a = 'a', b = 'b' where a = 'ab'",
        "insert into t values ('2024-01-01', 'twin', 'one'), ('2024-01-01', 'twin', 'one')",
        "update t set b = 'two' where a = 'twin'",
    ] {
        database.execute(statement);
        assert_eq!(project.run("t", &[])["status"], "committed", "{statement}");
        assert_mirrors(&project, &database, "t");
    }
}

#[test]
fn a_change_of_settings_or_columns_is_never_unchanged() {
    let (database, mut project) = loaded(WHOLE_YEAR);
    let table = project.table("visits");
    database.execute("alter table visits add extra text");
    assert_eq!(project.run("visits", &[])["status"], "committed");
    assert_mirrors(&project, &database, "visits");

    // The same values, in each other's columns.
    let swap = "transform = { rename = { note = 'extra', extra = 'note' } }";
    project.configure(&visits_by_day(&database, &format!("{WHOLE_YEAR}{swap}")));
    project.run("visits", &[]);
    assert_same(&table.rows(), &database.rows("select id, day, extra, note from visits"));

    project.configure(&visits_by_day(&database, &format!("{WHOLE_YEAR}transform = {{ filter = 'id <> 9' }}")));
    project.run("visits", &[]);
    assert_same(&table.rows(), &database.rows("select * from visits where id <> 9"));

    project.configure(&visits_by_day(&database, &format!("{WHOLE_YEAR}types = {{ id = 'long' }}")));
    project.run("visits", &[]);
    assert_eq!(project.run("visits", &["--reload", "--yes"])["status"], "committed");
    assert_eq!(table.batches()[0].column(0).data_type(), &arrow::datatypes::DataType::Int64);
}

#[test]
fn a_file_that_another_writer_removed_or_added_is_put_right() {
    let (database, mut project) = loaded(WHOLE_YEAR);
    let table = project.table("visits");
    let [lost, doubled] = [1, 2].map(|index| table.actions(0, "add").remove(index));
    let mut copy = doubled.clone();
    copy["path"] = "copy.parquet".into();
    let folder = project.path("lake/visits");
    std::fs::copy(folder.join(doubled["path"].as_str().unwrap()), folder.join("copy.parquet")).unwrap();
    let remove = serde_json::json!({ "remove": { "path": lost["path"], "dataChange": true } });
    let commit = format!("{remove}\n{}\n", serde_json::json!({ "add": copy }));
    project.write("lake/visits/_delta_log/00000000000000000001.json", commit);
    assert_eq!(project.run("visits", &[])["status"], "committed");
    assert_mirrors(&project, &database, "visits");
}

#[test]
fn hourly_runs_leave_few_files() {
    for lookback in ["", "lookback = '90m'"] {
        let database = Postgres::with("create table ticks (id int, at timestamptz)");
        let flow = format!("write_strategy = 'delete_insert'\ncursor_column = 'at'\n{lookback}");
        let mut project = Project::new(&(database.flow("ticks") + &flow));
        for hour in 0..14 {
            database.execute(&format!(
                "insert into ticks select i, timestamptz '2024-01-31 18:00' + interval '{hour}h' + i * interval '1m'
                   from generate_series(0, 59) i"
            ));
            project.begin(&[]).wait().ok();
        }
        assert_eq!(project.table("ticks").count(), 14 * 60);
        assert!(project.table("ticks").files().len() <= 2, "{:#?}", project.table("ticks").files());
    }
}

#[test]
fn a_deletion_vector_spares_a_file_until_most_of_it_is_gone() {
    let database = visits();
    let flow = database
        .flow("visits")
        .replace("table = 'visits'", &format!("table = 'visits', {}", table_properties(true, false)));
    let mut project = Project::new(&format!("[resources]\nfile_size = '128KiB'\n{flow}{BY_DAY}"));
    project.run("visits", &[]);
    let (table, first) = (project.table("visits"), project.table("visits").files());
    for (start, end, is_spared) in
        [("2024-02-01", "2024-02-03", true), ("2024-02-02", "2024-02-10", true), ("2024-01-05", "2024-04-01", false)]
    {
        database.execute(&format!("update visits set note = md5(note) where day >= '{start}' and day < '{end}'"));
        project.run("visits", &between(start, end));
        assert_mirrors(&project, &database, "visits");
        assert_eq!(table.files().contains(&first[0]), is_spared);
    }
}

#[test]
fn repair_replaces_just_the_ranges_that_differ() {
    let (database, project) = loaded("lookback = '2d'");
    let table = project.table("visits");
    let files = table.files();
    database.execute(
        "update visits set note = 'mended' where id = 90; delete from visits where day = '2024-03-05';
         insert into visits values (-1, null, 'undated'), (-2, '2019-01-01', 'early')",
    );
    project.reglaze(&["verify"]).exits(1).says(&["2024-01-05", "2024-03-05"]);
    project.reglaze(&[&["verify"][..], &between("2024-01-06", "2024-03-05")].concat()).ok();
    assert_eq!(table.version(), Some(0));

    project.reglaze(&["verify", "--repair"]).ok();
    assert_mirrors(&project, &database, "visits");
    assert_eq!(files.iter().filter(|file| !table.files().contains(file)).count(), 2);
    project.reglaze(&["verify"]).ok();
}

#[test]
fn repair_finds_a_row_that_is_in_the_window_by_its_second_cursor() {
    let database = Postgres::with(
        "create table t as select i as made, i + 50 as changed, 'old' as note from generate_series(0, 99) i",
    );
    let flow = "write_strategy = 'delete_insert'\ncursor_column = ['made', 'changed']";
    let mut project = Project::new(&(database.flow("t") + flow));
    project.run("t", &[]);
    database.execute("update t set note = 'new' where made = 20");
    project.reglaze(&[&["verify", "--repair"][..], &between("60", "80")].concat()).ok();
    assert_mirrors(&project, &database, "t");
}

#[test]
fn repair_mends_a_data_file_whose_rows_are_not_what_its_tags_say() {
    let database = Postgres::with("create table t as select date '2024-01-01' as day, 'right' as note");
    let mut project = Project::new(&(database.flow("t") + BY_DAY));
    let mut stored = Vec::new();
    for note in ["wrong", "right"] {
        database.execute(&format!("update t set note = '{note}'"));
        project.run("t", &[]);
        stored.push(project.path("lake/t").join(&project.table("t").files()[0]));
    }
    std::fs::copy(&stored[0], &stored[1]).unwrap();
    project.reglaze(&["verify"]).exits(1);
    project.reglaze(&["verify", "--repair"]).ok();
    assert_mirrors(&project, &database, "t");
}

#[test]
fn a_repair_that_leaves_the_difference_is_no_success() {
    let database = visits();
    let mut project = Project::new(&(database.flow("visits") + "write_strategy = 'overwrite'"));
    project.run("visits", &[]);
    database.execute("truncate visits");
    project.reglaze(&["verify", "--repair"]).exits(1).says(&["on_empty"]);
    assert_eq!(project.table("visits").count(), 2000);
}
