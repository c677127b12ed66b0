//! The sources and flows that many tests start from.

use reglaze_integration_tests::{Postgres, Project, eventually};
use serde_json::Value;

/// Makes a few thousand rows take many files, slices and spills.
pub const SMALL_SIZES: &str = "[resources]\nfile_size = '16KiB'\nmemory = '128KiB'\n";

pub const BY_DAY: &str = "write_strategy = 'delete_insert'\ncursor_column = 'day'\n";

/// The table `visits`, with 20 rows a day for the first 100 days of 2024, which end on 9 April.
pub fn visits() -> Postgres {
    Postgres::with(
        "create table visits as
           select i as id, date '2024-01-01' + i / 20 as day, md5(i::text) as note from generate_series(0, 1999) i;
         analyze visits",
    )
}

/// The flow `visits` in small sizes, with more of its settings.
pub fn visits_by_day(database: &Postgres, more: &str) -> String {
    format!("{SMALL_SIZES}{}{BY_DAY}{more}\n", database.flow("visits"))
}

#[track_caller]
pub fn assert_mirrors(project: &Project, database: &Postgres, table: &str) {
    assert_same(&project.table(table).rows(), &database.rows(&format!("select * from {table}")));
}

/// Shows only the first rows that differ, of two sorted lists.
#[track_caller]
pub fn assert_same(found: &[String], due: &[String]) {
    let count = |rows: &[String], row: &String| rows.iter().filter(|other| *other == row).count();
    let excess = |these: &[String], those: &[String]| -> Vec<String> {
        these.iter().filter(|row| count(these, row) > count(those, row)).take(10).cloned().collect()
    };
    assert!(found == due, "too many: {:#?}\nmissing: {:#?}", excess(found, due), excess(due, found));
}

/// The start of a flow that loads the files in `inbox/<name>` into the table `name`.
pub fn from_inbox(name: &str) -> String {
    format!(
        "[flows.{name}]\n\
         source = {{ connection = 'inbox', path = '{name}/*' }}\n\
         destination = {{ connection = 'lake', table = '{name}' }}\n"
    )
}

/// The flow `held`, whose source prints `held.jsonl`, but not while [`hold`] is in force.
pub const HELD: &str = "
    [connections.shell]
    kind = 'command'
    [flows.held]
    source = { connection = 'shell', command = ['sh', '-c', ': > asked; while [ -e hold ]; do sleep 0.05; done; cat held.jsonl'] }
    destination = { connection = 'lake', table = 'held' }
";

pub fn hold(project: &Project) {
    let _ = std::fs::remove_file(project.path("asked"));
    project.write("hold", "");
}

pub fn wait_until_held(project: &Project) {
    eventually("the source is asked", || project.path("asked").exists());
}

pub fn release(project: &Project) {
    std::fs::remove_file(project.path("hold")).unwrap();
}

pub fn between<'a>(start: &'a str, end: &'a str) -> [&'a str; 4] {
    ["--start-cursor", start, "--end-cursor", end]
}

pub fn request_id(result: &Value) -> &str {
    result["request_id"].as_str().unwrap()
}

/// Settings that create a table with these features.
pub fn table_properties(deletion_vectors: bool, change_feed: bool) -> String {
    format!(
        "table_properties = {{ 'delta.enableDeletionVectors' = '{deletion_vectors}', \
         'delta.enableChangeDataFeed' = '{change_feed}' }}"
    )
}

/// A reader of the change feed that had the version before ends with just the rows of the latest.
#[track_caller]
pub fn assert_feed_tells_the_last_commit(project: &Project, table: &str, columns: &[&str]) {
    let table = project.table(table);
    let version = table.version().unwrap();
    let mut before = version.checked_sub(1).map(|version| table.rows_at(version)).unwrap_or_default();
    let mut after = table.rows();
    for change in table.changes(version, &[&["_change_type"], columns].concat()) {
        match change.split_once('|').unwrap() {
            ("insert", row) => before.push(row.to_owned()),
            ("delete", row) => after.push(row.to_owned()),
            _ => panic!("an unexpected change: {change}"),
        }
    }
    before.sort();
    after.sort();
    assert_same(&before, &after);
}
