//! Running many flows, and looking after them.

mod requests;
mod upkeep;

use reglaze_integration_tests::{Postgres, Project, Route, server, unique};

use crate::samples::*;

#[test]
fn a_failure_stops_only_the_flows_that_depend_on_it_on_both_routes() {
    let flow = |name: &str, more: &str| format!("{}write_strategy = 'overwrite'\n{more}\n", from_inbox(name));
    let settings = [
        flow("grandchild", "depends_on = ['child']"),
        flow("child", "depends_on = ['broken', 'sound']"),
        flow("broken", ""),
        flow("sound", ""),
        flow("disabled", "enabled = false"),
        flow("copy", "depends_on = ['sound']").replace("'inbox', path = 'copy/*'", "'lake', table = 'sound'"),
    ];
    for route in [Route::Run, Route::Kafka] {
        let mut project = Project::on(route, &settings.concat());
        for name in ["grandchild", "child", "sound", "disabled"] {
            project.write(&format!("inbox/{name}/rows.csv"), "id,note\n1,a\n");
        }
        let results = project.begin(&["*"]).wait().exits(1).results();
        let mut ends: Vec<_> =
            results.iter().map(|result| format!("{} {}", result["flow"], result["status"])).collect();
        ends.sort();
        let due = "broken failed, child failed, copy committed, grandchild failed, sound committed";
        assert_eq!(ends.join(", ").replace('"', ""), due);
        assert_eq!(project.table("copy").rows(), ["1|a"]);
        assert_eq!(project.table("child").version(), None);
    }
}

#[test]
fn discovered_flows_load_within_the_connections_that_postgres_allows() {
    let role = unique("loader");
    let table = |number| {
        format!(
            "create table t{number} as select i as id, date '2024-01-01' + i / 9 as updated_on
               from generate_series(1, {}) i; analyze t{number};",
            if number % 4 == 0 { 4000 } else { 10 }
        )
    };
    let database = Postgres::with(&(0..16).map(table).collect::<String>());
    let schema = database.schema();
    database.execute(&format!(
        "create role {role} login connection limit 3;
         grant usage on schema {schema} to {role}; grant select on all tables in schema {schema} to {role}"
    ));
    let mut url = url::Url::parse(&server("POSTGRES")).unwrap();
    url.set_username(&role).unwrap();
    // With no retries, one connection too many fails its flow.
    let mut project = Project::new(&format!(
        "include = ['flows/*.toml']\n{SMALL_SIZES}\
         [connections.app]\nkind = 'postgres'\nurl = '{url}'\nmax_connections = 3\ndefaults = {{ retries = 0 }}"
    ));
    project.write("flows/app.toml", project.reglaze(&["discover", "app"]).ok().stdout);
    project.reglaze(&["check", "--connect"]).ok();
    let results = project.begin(&["--workers=8"]).wait().ok().results();
    let rows: u64 = results.iter().map(|result| result["rows_written"].as_u64().unwrap()).sum();
    assert_eq!((results.len(), rows), (16, 4 * 4000 + 12 * 10));
    database.execute(&format!("drop owned by {role}; drop role {role}"));
}

#[test]
fn checks_see_the_rows_of_all_slices_together() {
    let database = visits();
    database.execute("create index on visits (day); analyze visits");
    let checks = "checks = { unique = ['id'], not_null = ['note'], min_rows = 1900 }";
    let mut project = Project::new(&visits_by_day(&database, &format!("lookback = '1 year'\nslices = 4\n{checks}")));
    project.run("visits", &[]);
    let stored = project.table("visits").stored_files();
    for (harm, naming, remedy) in [
        (
            "update visits set id = 1234 where id = 3",
            ["unique", "1234"],
            "update visits set id = 3 where id = 1234 and day = '2024-01-01'",
        ),
        (
            "update visits set note = null where id = 1777",
            ["not_null", "1777"],
            "update visits set note = '' where id = 1777",
        ),
        ("delete from visits where id % 10 = 0", ["min_rows", "1800"], ""),
    ] {
        database.execute(harm);
        project.fails("visits", &[], &naming);
        database.execute(remedy);
    }
    project.reglaze(&["cleanup"]).ok();
    assert_eq!(project.table("visits").stored_files(), stored);
}

#[test]
fn check_finds_a_cycle_and_with_connect_a_missing_table() {
    let database = visits();
    let mut project = Project::new(&visits_by_day(&database, "depends_on = ['visits']"));
    project.reglaze(&["check"]).exits(2).says(&["visits"]);
    project.configure(&(database.flow("absent") + BY_DAY));
    project.reglaze(&["check"]).ok();
    project.reglaze(&["check", "--connect"]).exits(1).says(&["absent"]);
    assert!(!project.path("lake/absent/_delta_log").exists());
}

#[test]
fn query_joins_the_tables_by_their_flows_names() {
    let database = visits();
    let mut project =
        Project::new(&(visits_by_day(&database, "") + &from_inbox("stars") + "write_strategy = 'append'"));
    project.write("inbox/stars/1.csv", "id,stars\n21,40000\n22,2\n500,1\n");
    project.begin(&[]).wait().ok();
    let sql = "select day, sum(stars) from visits join stars using (id) group by day";
    project.reglaze(&["query", sql]).ok().says(&["2024-01-02", "40002"]);
}

#[test]
fn the_demo_needs_no_set_up_and_leaves_a_project_that_runs() {
    let project = Project::new("");
    std::fs::remove_file(project.path("reglaze.toml")).unwrap();
    project.reglaze(&["demo", "tour"]).ok();
    let results = project.reglaze(&["run", "--json", "--config", "tour/reglaze.toml"]).ok().results();
    assert!(results.len() > 1 && results.iter().all(|result| result["status"] != "committed"), "{results:?}");
}

#[test]
fn min_rows_holds_for_a_first_read_with_no_columns() {
    let mut project = Project::new(&format!("{HELD}write_strategy = 'overwrite'\nchecks.min_rows = 1"));
    project.write("held.jsonl", "");
    project.fails("held", &[], &["min_rows"]);
}
