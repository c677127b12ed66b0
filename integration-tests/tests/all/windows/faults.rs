//! Whatever goes wrong, the table stays as it was, the error says why, and the next run works.

use std::net::TcpListener;

use reglaze_integration_tests::{Postgres, Project, Route, binary, eventually, server, unique};

use crate::samples::*;

/// A loaded table, all of whose rows have since changed at the source.
fn outdated(route: Route, more: &str) -> (Postgres, Project) {
    let database = visits();
    let mut project = Project::on(route, &visits_by_day(&database, &format!("lookback = '1 year'\n{more}")));
    project.run("visits", &[]);
    database.execute("update visits set note = md5(note)");
    (database, project)
}

#[track_caller]
fn assert_recovers(project: &mut Project, database: &Postgres) {
    project.begin(&["visits"]).wait().ok();
    assert_mirrors(project, database, "visits");
}

#[test]
fn a_run_killed_at_any_step_leaves_one_whole_state_and_no_litter() {
    let (database, mut project) = outdated(Route::Run, "");
    let table = project.table("visits");
    // Each step of a run leaves a file, in the ledger or in the table.
    for (folder, files) in [(".reglaze", 1), (".reglaze", 6), ("lake", 1), ("lake", 5), ("lake/visits/_delta_log", 1)] {
        database.execute("update visits set note = md5(note)");
        let (old, new) = (table.rows(), database.rows("select * from visits"));
        let enough = project.files_in(folder).len() + files;
        project.begin(&["visits"]).kill_when(|| project.files_in(folder).len() >= enough);
        assert!([old, new].contains(&table.rows()));
    }
    assert_recovers(&mut project, &database);

    project.reglaze(&["cleanup"]).ok();
    let versions = 0..=table.version().unwrap();
    let committed: usize = versions.map(|version| table.actions(version, "add").len()).sum();
    let stored = project.files_in("lake").len() - project.files_in("lake/visits/_delta_log").len();
    assert_eq!(stored, committed, "{:#?}", project.files_in("lake"));
    assert_mirrors(&project, &database, "visits");
}

#[test]
fn a_mistyped_setting_is_shown_with_its_line_and_its_likely_meaning() {
    let (database, mut project) = outdated(Route::Run, "");
    project.configure(&visits_by_day(&database, "lookbak = '1 year'"));
    project.reglaze(&["run"]).exits(2).says(&["reglaze.toml", "9", "lookbak", "lookback"]);
    project.configure(&visits_by_day(&database, "").replace("'day'", "'dya'"));
    project.fails("visits", &[], &["visits", "dya", "day"]);
    project.configure(&visits_by_day(&database, "lookback = '1 year'"));
    assert_recovers(&mut project, &database);
}

#[test]
fn a_source_that_hangs_up_is_named() {
    let (database, mut project) = outdated(Route::Run, "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let dead = format!("retries = 0\n[connections.app]\nkind = 'postgres'\nurl = 'postgresql://nobody@{address}/shop'");
    project.configure(&visits_by_day(&database, &dead));
    project.fails("visits", &[], &["visits", &address]);
    project.configure(&visits_by_day(&database, "lookback = '1 year'"));
    assert_recovers(&mut project, &database);
}

#[test]
fn a_connection_that_is_cut_in_the_middle_of_a_read_is_made_again() {
    let database = visits();
    let (name, gate) = (unique("reader"), database.session());
    let lock = format!("hashtext('{name}')");
    gate.execute(&format!("select pg_advisory_lock({lock})"));
    database.execute(&format!(
        "create view gated as select * from visits where id <> 1500 or pg_advisory_xact_lock_shared({lock})::text = ''"
    ));
    let url = format!("{}?application_name={name}", server("POSTGRES"));
    let settings = format!("{}{BY_DAY}[connections.app]\nkind = 'postgres'\nurl = '{url}'", database.flow("gated"));
    let mut project = Project::new(&settings);
    let run = project.begin(&["gated"]);
    let reader = format!("from pg_stat_activity where application_name = '{name}' and wait_event = 'advisory'");
    eventually("the read is cut", || database.number(&format!("select count(pg_terminate_backend(pid)) {reader}")) > 0);
    drop(gate);
    assert_eq!(run.wait().ok().result()["version"], 0);
    assert_mirrors(&project, &database, "gated");
}

#[test]
fn a_value_that_does_not_fit_is_named_on_both_routes() {
    for route in [Route::Run, Route::Kafka] {
        let (database, mut project) = outdated(route, "");
        database.execute("alter table visits alter id type bigint; update visits set id = 5000000000 where id = 1700");
        project.fails("visits", &[], &["\"id\"", "5000000000"]);
        database.execute("update visits set id = 1700 where id = 5000000000");
        assert_recovers(&mut project, &database);
    }
}

#[test]
fn a_write_that_the_disk_refuses_is_reported_with_its_place() {
    let (database, mut project) = outdated(Route::Run, "");
    let before = project.table("visits").rows();
    let large = "update visits set note = (select string_agg(md5(note || n), '') from generate_series(1, 4000) n)";
    database.execute(&format!("{large} where id = 1000"));
    // No file may pass 32 KiB. With the signal ignored, the write fails as on a full disk.
    let mut limited = project.program("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$0\" run"]).arg(binary());
    project.start(limited).wait().exits(1).says(&["visits", "too large"]);
    assert_eq!((project.table("visits").version(), project.table("visits").rows()), (Some(0), before));
    assert_recovers(&mut project, &database);
}

#[test]
fn another_writer_in_the_window_makes_the_run_read_again() {
    let flow = format!("{HELD}{BY_DAY}retries = 0\n");
    let mut project = Project::new(&flow);
    project.write("held.jsonl", r#"{"day": "2024-01-01", "by": "us"}"#);
    project.run("held", &[]);
    // With a ledger of its own, it takes no turns with the first.
    let mut other = Project::new(&format!(
        "{}write_strategy = 'append'\n[connections.lake]\nkind = 'delta'\nurl = '{}'",
        from_inbox("held"),
        project.path("lake").display()
    ));

    for (round, day) in ["2023-12-31", "2024-01-02"].into_iter().enumerate() {
        hold(&project);
        project.write("held.jsonl", format!(r#"{{"day": "2024-01-01", "by": "us {round}"}}"#));
        let run = project.begin(&["held", "--start-cursor", "2024-01-01"]);
        wait_until_held(&project);
        other.write(&format!("inbox/held/{day}.csv"), format!("day,by\n{day},them\n"));
        other.begin(&["held"]).wait().ok();
        release(&project);
        run.wait().ok();
        assert_eq!(project.table("held").rows(), ["2023-12-31|them".to_owned(), format!("2024-01-01|us {round}")]);
    }
}
