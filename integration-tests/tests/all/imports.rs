//! Settings of other tools, imported and run.

use reglaze_integration_tests::{Postgres, Project, server};
use serde_json::json;

use crate::samples::from_inbox;

/// A project whose settings are the import of `original`, with its tables in `lake`.
fn imported(file: &str, original: &str, variables: &[(&str, &str)]) -> Project {
    let mut project = Project::new("");
    project.write(file, original);
    project.write("reglaze.toml", project.reglaze(&["import", file]).ok().stdout);
    project.reglaze(&["check"]).ok();
    variables.iter().for_each(|(name, value)| project.set(name, value));
    project
}

#[test]
fn a_sqlload_table_reloads_the_days_around_today() {
    let database = Postgres::with(
        "create table stays as select date '2025-06-01' + i as night, 'booked' as state from generate_series(0, 29) i",
    );
    let original = format!(
        "[sources.hotel.tables.'{}.stays']\nwrite_strategy = 'delete_insert'\ncursor_column = 'night'\n\
         lookback = '2d'\nlookahead = '3d'\nlookback_from = 'now'",
        database.schema()
    );
    let mut project = imported("sqlload.toml", &original, &[("HOTEL_URL", &server("POSTGRES")), ("LAKE_URL", "lake")]);
    let (flow, now) = ("hotel__stays", "--now=2025-06-10T23:59:00Z");
    assert_eq!(project.run(flow, &[now])["window"], json!({ "start": "2025-06-08", "end": "2025-06-14" }));
    assert_eq!(project.table(flow).count(), 6);

    project.run(flow, &[now, "--reload", "--yes"]);
    database.execute("delete from stays where night in ('2025-06-07', '2025-06-08')");
    project.run(flow, &[now]);
    let nights = project.table(flow).select(&["night"]);
    assert_eq!((nights.len(), &nights[6..8]), (12, &["2025-06-07".to_owned(), "2025-06-09".to_owned()][..]));

    project.run(flow, &[now, "--reload", "--yes", "--start-cursor=2025-06-12"]);
    assert_eq!(project.table(flow).select(&["night"]), ["2025-06-12", "2025-06-13"]);
}

#[test]
fn a_datacoolie_window_sees_a_deletion_that_a_merge_would_miss() {
    let database = Postgres::with(
        r#"create table tickets ("Code" text, "Seen" timestamptz, "State" text);
           insert into tickets values ('old', '2025-05-01', 'open'), ('mended', '2025-06-09', 'open'),
             ('same', '2025-06-10', 'open'), ('gone', '2025-06-08', 'open')"#,
    );
    let original = json!({
        "name": "tickets",
        "source": {
            "connection_name": "desk", "schema_name": database.schema(), "table": "tickets",
            "watermark_columns": ["Seen"], "configure": { "backward_days": 5 },
        },
        "destination": {
            "connection_name": "lake", "table": "tickets",
            "load_type": "merge_overwrite", "configure": { "replace_by_watermark": true },
        },
    });
    let variables = [("DESK_URL", &*server("POSTGRES")), ("LAKE_URL", "lake")];
    let mut project = imported("metadata.json", &original.to_string(), &variables);
    project.run("tickets", &[]);
    database.execute(r#"delete from tickets where "Code" in ('old', 'gone'); update tickets set "State" = 'shut' where "Code" = 'mended'"#);
    project.run("tickets", &[]);
    assert_eq!(project.table("tickets").select(&["code", "state"]), ["mended|shut", "old|open", "same|open"]);

    database.execute("truncate tickets");
    assert_eq!(project.run("tickets", &[])["status"], "skipped");
    project.run("tickets", &["--start-cursor=2025-06-10", "--end-cursor=2025-06-11"]);
    assert_eq!(project.table("tickets").select(&["code"]), ["mended", "old"]);
}

#[test]
fn a_plumber_replace_keeps_every_row_of_a_keys_highest_sequence() {
    let original = "
- name: keep_baskets
  type: write
  source: saves
  write_target:
    type: streaming_table
    mode: replace
    catalog: shop
    schema: silver
    table: baskets
    replace_config: {replace_using: [basket], sequence_by: saved}
";
    let mut upstream = Project::new(&(from_inbox("saves") + "write_strategy = 'append'"));
    let saves = upstream.path("lake");
    let variables = [("SOURCE_URL", saves.to_str().unwrap()), ("SHOP_SILVER_URL", "lake")];
    let mut project = imported("flowgroup.yaml", original, &variables);
    for (name, rows) in [("1", "1,1,tea\n1,1,jam\n2,5,oil\n"), ("2", "1,2,egg\n1,2,egg\n2,4,rye\n")] {
        upstream.write(&format!("inbox/saves/{name}.csv"), format!("basket,saved,item\n{rows}"));
        upstream.run("saves", &[]);
        project.run("baskets", &[]);
    }
    assert_eq!(project.table("baskets").rows(), ["1|2|egg", "1|2|egg", "2|5|oil"]);
}
