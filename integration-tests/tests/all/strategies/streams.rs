//! Each batch of a stream is taken once.

use reglaze_integration_tests::{Project, Route, Topic, eventually, server, unique};
use rustix::process::Signal;

use super::groups::{BY_ORDER, send};
use crate::samples::*;

fn from_topic(topic: &Topic, flow: &str) -> String {
    format!(
        "[connections.bus]\nkind = 'kafka'\nurl = '{}'\n\
         [flows.lines]\nsource = {{ connection = 'bus', topic = '{}' }}\n\
         destination = {{ connection = 'lake', table = 'lines' }}\n{flow}",
        server("KAFKA"),
        topic.name
    )
}

fn line(order: u32, version: u32, item: u32) -> String {
    format!(r#"{{"order": {order}, "version": {version}, "item": {item}}}"#)
}

#[test]
fn a_group_may_span_messages_and_runs_on_both_routes() {
    for route in [Route::Run, Route::Kafka] {
        let topic = Topic::new(&unique("lines"), 3);
        let mut project = Project::on(route, &from_topic(&topic, BY_ORDER));
        assert_eq!(project.run("lines", &[])["status"], "skipped");
        topic.send(0, format!("[{}, {}]", line(1, 1, 1), line(1, 1, 2)));
        topic.send(1, line(2, 5, 1));
        topic.send(0, line(1, 2, 3));
        project.run("lines", &[]);
        topic.send(0, line(1, 2, 4));
        topic.send(1, line(2, 4, 2));
        topic.send(2, line(3, 1, 1));
        assert_eq!(project.run("lines", &[])["rows_stale"], 1);
        assert_eq!(project.run("lines", &[])["rows_read"], 0);
        assert_eq!(project.table("lines").rows(), ["1|2|3", "1|2|4", "2|5|1", "3|1|1"]);
    }
}

#[test]
fn a_message_that_does_not_parse_is_named_until_it_is_passed_over() {
    let topic = Topic::new(&unique("lines"), 2);
    let mut project = Project::new(&from_topic(&topic, "write_strategy = 'append'"));
    topic.send(1, line(1, 1, 1));
    project.run("lines", &[]);
    topic.send(1, line(2, 1, 1));
    topic.send(1, r#"{"order": 3, "vers"#);
    topic.send(1, line(4, 1, 1));
    project.fails("lines", &[], &["partition 1", "offset 2"]);

    project.configure(&from_topic(&topic, "write_strategy = 'append'\non_bad_batch = 'skip'"));
    project.begin(&["lines"]).wait().ok().says(&["offset 2"]);
    // A run that has nothing but a bad message still gets past it.
    topic.send(0, "not JSON");
    project.run("lines", &[]);
    project.configure(&from_topic(&topic, "write_strategy = 'append'"));
    project.run("lines", &[]);
    assert_eq!(project.table("lines").select(&["order"]), ["1", "2", "4"]);
}

#[test]
fn a_batch_may_lack_a_field_that_types_names_once_the_table_has_it() {
    let mut project = Project::new(&(from_inbox("lines") + "write_strategy = 'append'\ntypes.zip = 'string'"));
    project.write("inbox/lines/1.jsonl", r#"{"id": 1, "zap": 0}"#);
    project.fails("lines", &[], &["`types`", "zip", "zap"]);
    project.write("inbox/lines/1.jsonl", r#"{"id": 1, "zip": 1234}"#);
    project.run("lines", &[]);
    project.write("inbox/lines/2.jsonl", r#"{"id": 2}"#);
    project.run("lines", &[]);
    assert_eq!(project.table("lines").rows(), ["1|1234", "2|NULL"]);
}

#[test]
fn follow_goes_on_where_a_killed_follower_stopped() {
    let mut project = Project::new(&(from_inbox("lines") + "write_strategy = 'append'"));
    let table = project.table("lines");
    let mut follower = project.begin(&["lines", "--follow"]);
    for order in 1..=4 {
        send(&project, &order.to_string(), [(order, 1, 1)]);
        if order == 3 {
            follower.kill();
            follower = project.begin(&["lines", "--follow"]);
        }
        eventually("the batch is taken", || table.count() >= order as usize);
    }
    follower.signal(Signal::TERM);
    follower.wait().ok();
    assert_eq!(table.select(&["order"]), ["1", "2", "3", "4"]);
}

#[test]
fn one_flows_table_is_the_stream_of_another() {
    let mut project = Project::new(&format!(
        "{}write_strategy = 'append'\n\
         [flows.current]\nsource = {{ connection = 'lake', table = 'lines' }}\n\
         destination = {{ connection = 'lake', table = 'current' }}\ndepends_on = ['lines']\n{BY_ORDER}on_tie = 'append'",
        from_inbox("lines")
    ));
    for (name, rows) in [("1", [(1, 1, 1), (2, 1, 1)]), ("2", [(1, 2, 2), (2, 1, 2)])] {
        send(&project, name, rows);
        project.reglaze(&["run"]).ok();
    }
    project.reglaze(&["maintain", "lines"]).ok();
    assert_eq!(project.table("lines").files().len(), 1);
    project.run("current", &[]);
    assert_eq!(project.table("current").rows(), ["1|2|2", "2|1|1", "2|1|2"]);
}

#[test]
fn a_reload_takes_the_stream_from_its_start_and_goes_on_from_its_end() {
    let mut project = Project::new(&(from_inbox("lines") + "write_strategy = 'append'"));
    send(&project, "1", [(1, 1, 1)]);
    send(&project, "2", [(2, 1, 1)]);
    project.run("lines", &[]);
    std::fs::remove_file(project.path("inbox/lines/1.csv")).unwrap();
    project.run("lines", &["--reload", "--yes"]);
    send(&project, "3", [(3, 1, 1)]);
    project.run("lines", &[]);
    assert_eq!(project.table("lines").select(&["order"]), ["2", "3"]);
}
