//! Random batches, spread over runs and workers and cut off by crashes, against a model that takes them one by one.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rand::prelude::*;
use reglaze_integration_tests::{Project, Route, for_seeds};
use serde_json::json;

use crate::samples::*;

#[derive(Debug, Clone)]
struct Row {
    key: Option<u32>,
    sequence: u32,
    item: u32,
}

#[derive(Debug, Clone, Copy)]
enum Rule {
    Groups { on_tie: &'static str, keep: &'static str },
    Merge,
    MergeOverwrite,
    Append,
}

type Groups = BTreeMap<Option<u32>, Vec<Row>>;

/// Takes one batch, and returns how many of its rows were stale.
fn model(table: &mut Groups, batch: Groups, rule: Rule) -> usize {
    let greatest = |rows: &[Row]| rows.iter().map(|row| row.sequence).max();
    let mut stale = 0;
    for (key, mut rows) in batch {
        let (held, top, count) = (table.entry(key).or_default(), greatest(&rows), rows.len());
        let (order, on_tie, keep) = match rule {
            Rule::Groups { on_tie, keep } => (top.cmp(&greatest(held)), on_tie, keep),
            Rule::Merge => (top.cmp(&greatest(held)), "replace", "highest"),
            Rule::MergeOverwrite => (Ordering::Equal, "replace", "all"),
            Rule::Append => (Ordering::Equal, "append", "all"),
        };
        rows.retain(|row| keep == "all" || Some(row.sequence) == top);
        match (order, on_tie) {
            (Ordering::Greater, _) | (Ordering::Equal, "replace") => *held = rows,
            (Ordering::Equal, "append") => held.extend(rows),
            (Ordering::Equal, _) => {}
            (Ordering::Less, _) => stale += count,
        }
    }
    stale
}

fn random_batch(random: &mut StdRng, rule: Rule) -> Groups {
    let (first, width) = *[(0, 300), (0, 300), (100, 20), (250, 60)].choose(random).unwrap();
    let mut batch = Groups::new();
    for _ in 0..*[1, 10, 80, 500].choose(random).unwrap() {
        let key = random.random_bool(0.98).then(|| first + random.random_range(0..width));
        let row = Row { key, sequence: random.random_range(0..5), item: random.random_range(0..3) };
        let rows = batch.entry(key).or_default();
        // For `merge`, two rows that nothing orders would be an error.
        if !matches!(rule, Rule::Merge) || rows.iter().all(|other| other.sequence != row.sequence) {
            rows.push(row);
        }
    }
    batch
}

/// One key, spelled for each way of naming it: a number, a long text, and two columns that are unique together.
fn values(row: &Row) -> serde_json::Value {
    let (key, text) = (row.key, row.key.map(|key| format!("{}{key}", "customer/".repeat(3))));
    let (high, low) = (key.map(|key| key / 40), key.map(|key| key % 40).filter(|low| *low > 0));
    json!({ "number": key, "text": text, "high": high, "low": low, "sequence": row.sequence, "item": row.item })
}

fn lines(table: &Groups) -> Vec<String> {
    let line = |row| {
        let cells: Vec<_> = values(row).as_object().unwrap().values().map(|value| value.to_string()).collect();
        cells.join("|").replace('"', "").replace("null", "NULL")
    };
    let mut lines: Vec<_> = table.values().flatten().map(line).collect();
    lines.sort();
    lines
}

fn settings(random: &mut StdRng, rule: Rule, change_feed: bool) -> String {
    let properties = table_properties(random.random(), change_feed);
    let mut any = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let keys = any(&["['number']", "['text']", "['high', 'low']", "['low', 'high']"]);
    let strategy = match rule {
        Rule::Groups { on_tie, keep } => format!(
            "'replace_using'\nreplace_using = {keys}\nsequence_by = 'sequence'\non_tie = '{on_tie}'\nkeep = '{keep}'"
        ),
        Rule::Merge => format!("'merge'\nmerge_keys = {keys}\nsequence_by = 'sequence'"),
        Rule::MergeOverwrite => format!("'merge_overwrite'\nmerge_keys = {keys}"),
        Rule::Append => "'append'".to_owned(),
    };
    let lines = [
        "[resources]",
        any(&["file_size = '2KiB'", "file_size = '8KiB'", ""]),
        any(&["memory = '32KiB'", "memory = '256KiB'", ""]),
        "[flows.t]\nsource = { connection = 'inbox', path = '*.jsonl' }",
        &format!("write_strategy = {strategy}"),
        "types = { number = 'long', text = 'string', high = 'long', low = 'long' }",
        "[flows.t.destination]\nconnection = 'lake'\ntable = 't'",
        any(&["", "", "partition_by = ['item']"]),
        &properties,
    ];
    lines.join("\n")
}

/// Kills a run once it has staged rows or written some files, which is mostly before its commit.
fn crash(project: &mut Project, random: &mut StdRng) {
    let enough = project.files_in("lake").len() + random.random_range(1..6);
    project.begin(&["t"]).kill_when(|| project.files_in("lake").len() >= enough);
}

fn check(route: Route, random: &mut StdRng) {
    let on_tie = *["replace", "append", "ignore"].choose(random).unwrap();
    let groups = Rule::Groups { on_tie, keep: ["all", "highest"].choose(random).unwrap() };
    let rules = [groups, groups, groups, groups, groups, Rule::Merge, Rule::MergeOverwrite, Rule::Append];
    let (rule, change_feed) = (*rules.choose(random).unwrap(), random.random());
    let settings = settings(random, rule, change_feed);
    println!("{settings}");
    let mut project = Project::on(route, &settings);
    let (mut table, mut stale, mut before) = (Groups::new(), 0, Vec::new());

    for number in (0..8).rev() {
        let batch = random_batch(random, rule);
        let mut rows: Vec<_> = batch.values().flatten().map(|row| format!("{}\n", values(row))).collect();
        rows.shuffle(random);
        project.write(&format!("inbox/{}.jsonl", 8 - number), rows.concat());
        stale += model(&mut table, batch, rule);
        if number > 0 && random.random() {
            continue;
        }

        let workers = format!("--workers={}", [1, 2, 5].choose(random).unwrap());
        if route == Route::Run && random.random_bool(0.35) {
            crash(&mut project, random);
            assert!([before, lines(&table)].contains(&project.table("t").rows()));
            project.begin(&["t", &workers]).wait().ok();
        } else {
            let result = project.run("t", &[workers.as_str()][..usize::from(route == Route::Run)]);
            assert_eq!(result["rows_stale"], stale, "{result}");
        }
        (before, stale) = (lines(&table), 0);
        assert_same(&project.table("t").rows(), &before);
        if change_feed {
            assert_feed_tells_the_last_commit(&project, "t", &["number", "text", "high", "low", "sequence", "item"]);
        }
        if random.random_bool(0.15) {
            project.reglaze(&["maintain"]).ok();
        }
    }
    assert_eq!(project.run("t", &[])["rows_read"], 0);
    assert_same(&project.table("t").rows(), &before);
}

#[test]
fn any_batches_in_any_runs_end_as_the_model_does() {
    for_seeds(0..8, |random| check(Route::Run, random));
}

#[test]
fn any_batches_over_kafka_end_as_the_model_does() {
    for_seeds(12..13, |random| check(Route::Kafka, random));
}
