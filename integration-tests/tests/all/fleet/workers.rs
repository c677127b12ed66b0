//! Workers that stall, stop, take long or are unfit, and how flows share them.

use std::time::Duration;

use reglaze_integration_tests::{Postgres, Project, eventually};
use rustix::process::Signal;

use super::rig::{Node, Orders, SLICES, WHOLE, committed, submit};

const SMALL: &str = "create table small as select 1 as id;";

fn overwriting(database: &Postgres, name: &str) -> String {
    database.flow(name) + "write_strategy = 'overwrite'\n"
}

#[test]
fn a_worker_that_stalls_loses_its_job_and_changes_nothing_when_it_comes_back() {
    let orders = Orders::new();
    let project = Project::new(&orders.flow());
    let _coordinator = Node::coordinator(&project);
    let (mut stalled, other) = (Node::worker(&project), Node::worker(&project));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(2);
    stalled.process.signal(Signal::STOP);
    orders.open_gate();
    committed(submitted);

    stalled.process.signal(Signal::CONT);
    eventually("its old job ends", || !stalled.has_a_job());
    orders.assert_loaded_cleanly(&project);

    other.stop();
    orders.change();
    assert_eq!(committed(submit(&project, "orders", &WHOLE))["version"], 1, "it takes jobs again");
    assert_eq!(project.table("orders").rows(), orders.rows());
}

#[test]
fn a_worker_that_is_told_to_stop_finishes_its_job_if_it_can() {
    let orders = Orders::new();
    let project = Project::new(&(orders.flow() + "retries = 0\n"));
    let (coordinator, mut leaving) = (Node::coordinator(&project), Node::worker(&project));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(1);
    leaving.process.signal(Signal::TERM);
    let _joining = Node::worker(&project);
    orders.until_waiting(2);
    orders.open_gate();

    leaving.process.wait().ok();
    committed(submitted);
    assert_eq!(coordinator.metric("jobs_sent_again_total", ""), 0.0);
    orders.assert_loaded_once(&project.table("orders"));
}

#[test]
fn a_worker_that_is_told_to_stop_hands_back_a_long_job_at_no_cost_in_retries() {
    let orders = Orders::new();
    let project = Project::new(&(orders.flow() + "retries = 0\n"));
    let (coordinator, leaving) = (Node::coordinator(&project), Node::worker(&project));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(1);
    leaving.stop();
    orders.until_waiting(0);

    orders.open_gate();
    let _joining = Node::worker(&project);
    committed(submitted);
    assert_eq!(coordinator.metric("jobs_sent_again_total", ""), 1.0);
    orders.assert_loaded_cleanly(&project);
}

#[test]
fn a_job_that_outlasts_the_poll_interval_is_run_once() {
    let orders = Orders::new();
    let limits = "[kafka.options]\n'session.timeout.ms' = '6000'\n'max.poll.interval.ms' = '6000'\n";
    let project = Project::new(&format!("{}retries = 0\n{limits}", orders.flow()));
    let (coordinator, worker) = (Node::coordinator(&project), Node::worker(&project));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(1);
    // Also longer than the coordinator would wait for a silent worker.
    std::thread::sleep(Duration::from_secs(10));
    orders.open_gate();

    committed(submitted);
    assert_eq!(coordinator.metric("jobs_sent_again_total", ""), 0.0);
    assert_eq!(worker.metric("jobs_total", ""), SLICES as f64);
    orders.assert_loaded_once(&project.table("orders"));
}

#[test]
fn a_job_that_always_fails_ends_its_run_with_the_cause_and_holds_up_no_other_flow() {
    // Class 53 is a want of resources, which may pass, so the job is tried again.
    let database = Postgres::with(&format!(
        "{SMALL}
         create function trouble() returns int language plpgsql as
             $$ begin raise 'the cellar is flooded' using errcode = '53300'; end $$;
         create view broken as select trouble() as id"
    ));
    let broken = overwriting(&database, "broken");
    let patient = broken.replace("[flows.broken]", "[flows.patient]").replace("table = 'broken'", "table = 'patient'");
    let project =
        Project::new(&format!("{broken}retries = 1\n{patient}retries = 99\n{}", overwriting(&database, "small")));
    let (_coordinator, worker) = (Node::coordinator(&project), Node::worker(&project));

    let mut failing = submit(&project, "patient", &[]);
    eventually("its job has failed", || worker.metric("jobs_total", "failed") > 0.0);
    committed(submit(&project, "small", &[]));
    assert!(failing.is_running());

    submit(&project, "broken", &[]).wait().exits(1).says(&["the cellar is flooded", "tried 2 times"]);
    assert_eq!(project.table("broken").version(), None);
}

#[test]
fn a_small_window_does_not_wait_for_a_backfill() {
    // The backfill would keep the only worker busy for longer than a test waits.
    let database = Postgres::with(&format!(
        "{SMALL}
         create table ids as select generate_series(0, 1999) as id;
         create function slowly(id int) returns int stable language sql as 'select id from pg_sleep(0.1)';
         create view past as select id, slowly(id) from ids"
    ));
    let past = database.flow("past") + "write_strategy = 'delete_insert'\ncursor_column = 'id'\nslices = 250\n";
    let project = Project::new(&(past + &overwriting(&database, "small")));
    let (coordinator, worker) = (Node::coordinator(&project), Node::worker(&project));
    let mut backfill = submit(&project, "past", &["--start-cursor", "0", "--end-cursor", "2000"]);
    eventually("the backfill is under way", || worker.has_a_job());

    committed(submit(&project, "small", &[]));
    assert!(backfill.is_running() && coordinator.metric("jobs_queued", "") > 0.0);
}

#[test]
fn workers_with_other_settings_or_another_ledger_say_so_and_leave_the_jobs_to_the_others() {
    let orders = Orders::new();
    orders.open_gate();
    let project = Project::new(&(orders.flow() + "retries = 0\n"));
    let settings = std::fs::read_to_string(project.path("reglaze.toml")).unwrap();
    project.write("outdated.toml", settings.replace("retries = 0", "retries = 0\ntransform = { filter = 'id > 5' }"));
    project.write("astray.toml", format!("state_url = 'elsewhere'\n{settings}"));
    let _coordinator = Node::coordinator(&project);
    let [mut outdated, mut astray] =
        ["outdated.toml", "astray.toml"].map(|file| Node::start(&project, &["worker", "--config", file]));

    submit(&project, "orders", &WHOLE).wait().exits(1).says(&["the worker", "than the coordinator"]);
    assert!(outdated.has_logged("has other settings") && astray.has_logged("has another ledger"));
    assert_eq!(project.table("orders").version(), None);

    let _fit = Node::worker(&project);
    committed(submit(&project, "orders", &WHOLE));
    orders.assert_loaded_once(&project.table("orders"));
}
