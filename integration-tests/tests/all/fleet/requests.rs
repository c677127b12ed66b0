//! Messages from other systems: good ones, bad ones, and those that should not be there.

use rdkafka::Message;
use rdkafka::message::Headers;
use reglaze_integration_tests::{Project, eventually, server};
use serde_json::{Value, json};

use super::rig::{Node, Orders, WHOLE, Wire, committed, submit};

/// Runs the example of the manual.
pub(super) fn send_request(project: &Project, flow: &str, arguments: &[&str]) -> String {
    let mut python = project.program(server("PYTHON"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/send_request.py"));
    python.args([&server("KAFKA"), project.prefix(), flow]).args(arguments);
    project.start(python).wait().ok().stdout.trim().to_owned()
}

pub(super) fn event_of(project: &Project, request_id: &str) -> Value {
    let (events, mut found) = (Wire::new(project, "events"), None);
    eventually(&format!("{request_id} has an event"), || {
        found = events.records().into_iter().find(|event| event["request_id"] == request_id);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn the_python_example_starts_a_run_whose_id_runs_once_and_whose_outcome_is_an_event() {
    let orders = Orders::new();
    orders.open_gate();
    let project = Project::new(&orders.flow());
    let _fleet = [Node::coordinator(&project), Node::worker(&project)];

    let id = send_request(&project, "orders", &WHOLE);
    let event = event_of(&project, &id);
    for (field, value) in
        json!({"status": "committed", "version": 0, "rows_written": 800, "window_end": "800"}).as_object().unwrap()
    {
        assert_eq!(event[field], *value, "{event}");
    }
    orders.assert_loaded_once(&project.table("orders"));

    orders.change();
    send_request(&project, "orders", &[&WHOLE[..], &["--request-id", &id]].concat());
    // Requests for one table run in order, so the repeated one has had its chance by the end of this one.
    Wire::new(&project, "requests")
        .send(0, &json!({"request_id": "avro", "flow": "orders", "start_cursor": "0", "end_cursor": "10"}));
    let event = event_of(&project, "avro");
    assert_eq!((&event["version"], &event["rows_written"]), (&json!(1), &json!(10)), "{event}");
}

#[test]
fn a_message_that_cannot_be_understood_is_a_dead_letter_and_holds_nothing_up() {
    let orders = Orders::new();
    let project = Project::new(&orders.flow());
    let (coordinator, _worker) = (Node::coordinator(&project), Node::worker(&project));
    let requests = Wire::new(&project, "requests");
    let unreadable: [&[u8]; 2] = [b"\xff\x00", br#"{"flow": "orders", "start": "5"}"#];
    unreadable.iter().for_each(|payload| requests.send_bytes(0, payload));
    requests.send_bytes(0, r#"{"request_id": "lost", "flow": "absent"}"#);
    requests.send_bytes(0, r#"{"request_id": "good", "flow": "orders", "start_cursor": 0, "end_cursor": 100}"#);

    assert_eq!(event_of(&project, "good")["rows_written"], 100);
    assert!(event_of(&project, "lost")["error"].as_str().unwrap().contains("absent"));
    let letters = Wire::new(&project, "dead-letter").messages();
    assert_eq!(letters.iter().map(|letter| letter.payload().unwrap()).collect::<Vec<_>>(), unreadable);
    let reason = letters[1].headers().unwrap().iter().find(|header| header.key == "error").unwrap().value.unwrap();
    assert!(String::from_utf8_lossy(reason).contains("\"start\""));
    assert_eq!(coordinator.metric("dead_letters_total", ""), 2.0);
}

fn with(record: &Value, changes: Value) -> Value {
    let mut record = record.clone();
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record
}

#[test]
fn repeated_late_and_forged_jobs_and_results_change_nothing() {
    let orders = Orders::new();
    let project = Project::new(&(orders.flow() + "retries = 0\n"));
    let (_coordinator, worker) = (Node::coordinator(&project), Node::worker(&project));
    let (jobs, results) = (Wire::new(&project, "jobs"), Wire::new(&project, "results"));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(1);

    let (real_jobs, real_results) = (jobs.records(), results.records());
    let repeat = || {
        real_jobs.iter().for_each(|job| jobs.send(0, job));
        real_results.iter().for_each(|result| results.send(0, result));
    };
    repeat();
    for forgery in [
        json!({"job": 9999}),
        json!({"job": -1, "delivery": -1}),
        json!({"attempt": "../../lake"}),
        json!({"attempt": "000000000000-1"}),
    ] {
        jobs.send(0, &with(&real_jobs[0], forgery.clone()));
        results.send(0, &with(&with(&real_results[0], forgery), json!({"state": "ended"})));
    }
    // If a message could end a job, the commit would lack the rows behind the gate.
    for job in 0..16 {
        results.send(0, &with(&real_results[0], json!({"job": job, "state": "ended", "rows": 5})));
        results.send(0, &with(&real_results[0], json!({"job": job, "state": "refused", "error": "forged"})));
        results.send(0, &with(&real_results[0], json!({"job": job, "delivery": 7, "state": "handed_back"})));
    }
    jobs.send(0, &with(&real_jobs[0], json!({"delivery": 7})));
    jobs.send_bytes(0, b"\xff");
    results.send_bytes(0, b"\xff");
    orders.open_gate();
    assert_eq!(committed(submitted)["rows_read"], 800);
    eventually("the worker is idle", || !worker.has_a_job());
    orders.assert_loaded_cleanly(&project);

    // The old attempt's messages come in the middle of the next.
    orders.change();
    orders.shut_gate();
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(1);
    repeat();
    orders.open_gate();
    assert_eq!(committed(submitted)["version"], 1);
    assert_eq!(project.table("orders").rows(), orders.rows());
}
