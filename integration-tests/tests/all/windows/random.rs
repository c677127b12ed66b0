//! Random histories of a source, and random windows on it, against a model that is a list of rows.

use std::collections::HashSet;

use chrono::{DateTime, SecondsFormat, TimeDelta};
use rand::prelude::*;
use reglaze_integration_tests::{Postgres, Project, Route, for_seeds};

use crate::samples::*;

/// Cursors are numbers below this, which each kind spells in its own way.
const CURSORS: i64 = 120;
const LOOKBACK: i64 = 15;
const COLUMNS: [&str; 5] = ["id", "a", "b", "region", "note"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Date,
    Timestamp,
    Text,
}

impl Kind {
    /// As SQL, the command line and the table's reader all write it.
    fn spell(self, cursor: i64) -> String {
        let origin = DateTime::from_timestamp(1_700_000_000, 0).unwrap();
        match self {
            Self::Integer => (cursor * 7).to_string(),
            Self::Date => (origin + TimeDelta::days(cursor)).date_naive().to_string(),
            Self::Timestamp => {
                (origin + TimeDelta::microseconds(cursor * 3_600_000_001)).to_rfc3339_opts(SecondsFormat::AutoSi, true)
            }
            // Longer than any statistic, and alike up to the end.
            Self::Text => format!("{}{cursor:03}", "é".repeat(40)),
        }
    }

    fn sql_type(self) -> &'static str {
        ["bigint", "date", "timestamptz", "text"][self as usize]
    }

    fn lookback(self) -> &'static str {
        ["lookback = 105", "lookback = '15d'", "lookback = '15h 15us'", ""][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq)]
struct Row {
    id: u32,
    cursors: [Option<i64>; 2],
    note: u64,
}

#[derive(Debug)]
struct Case {
    kind: Kind,
    /// How many of a row's cursors the flow names.
    cursors: usize,
    includes_nulls: bool,
    unique_key: bool,
    deletion_vectors: bool,
    change_feed: bool,
}

type Window = (Option<i64>, Option<i64>);

impl Case {
    fn is_in(&self, row: &Row, (start, end): Window) -> bool {
        let cursors: Vec<i64> = row.cursors[..self.cursors].iter().flatten().copied().collect();
        let within = |cursor: &i64| start.is_none_or(|start| start <= *cursor) && end.is_none_or(|end| *cursor < end);
        cursors.iter().any(within) || cursors.is_empty() && (start.is_none() || self.includes_nulls)
    }

    /// The table after a run with these typed bounds.
    fn model(&self, table: &[Row], source: &[Row], (start, end): Window) -> Vec<Row> {
        let greatest = (0..self.cursors).filter_map(|at| table.iter().filter_map(|row| row.cursors[at]).max()).min();
        let lookback = if self.kind == Kind::Text { 0 } else { LOOKBACK };
        let window = (start.or(greatest.map(|greatest| greatest - lookback)), end);
        let read: Vec<&Row> = source.iter().filter(|row| self.is_in(row, window)).collect();
        if read.is_empty() && (start.is_none() || end.is_none()) || end.is_some() && window.0 >= end {
            return table.to_vec();
        }
        let keys: HashSet<u32> = read.iter().filter(|_| self.unique_key).map(|row| row.id).collect();
        table.iter().filter(|row| !self.is_in(row, window) && !keys.contains(&row.id)).chain(read).cloned().collect()
    }

    fn values(&self, row: &Row) -> [Option<String>; 5] {
        let [a, b] = row.cursors.map(|cursor| Some(self.kind.spell(cursor?)));
        let region = ["north", "a/b c"].get(row.id as usize % 3).map(|name| (*name).to_owned());
        [Some(row.id.to_string()), a, b, region, Some(format!("{:032x}", row.note))]
    }

    fn lines(&self, rows: &[Row]) -> Vec<String> {
        let line = |row| self.values(row).map(|value| value.unwrap_or("NULL".into())).join("|");
        let mut lines: Vec<_> = rows.iter().map(line).collect();
        lines.sort();
        lines
    }

    fn store(&self, database: &Postgres, rows: &[Row]) {
        let literal = |value: Option<String>| value.map_or("NULL".into(), |value| format!("'{value}'"));
        let tuples: Vec<_> = rows.iter().map(|row| format!("({})", self.values(row).map(literal).join(","))).collect();
        database.execute(&format!("truncate t; insert into t values {}", tuples.join(",")));
    }

    fn source(&self, random: &mut StdRng) -> Postgres {
        let (cursor, middle) = (self.kind.sql_type(), self.kind.spell(CURSORS / 2));
        let columns = format!("create table t (id int, a {cursor}, b {cursor}, region text, note text)");
        let statements = match random.random_range(0..4) {
            0 => columns,
            1 => format!(
                "{columns} partition by range (a); create table rest partition of t default;
                 create table early partition of t for values from (minvalue) to ('{middle}')"
            ),
            _ => format!("{columns}; create index on t (a)"),
        };
        println!("{statements}");
        Postgres::with(&statements)
    }

    fn settings(&self, database: &Postgres, random: &mut StdRng) -> String {
        let mut any = |choices: &[&'static str]| *choices.choose(random).unwrap();
        let lines = [
            "[resources]",
            any(&["file_size = '4KiB'", "file_size = '8KiB'", "file_size = '32KiB'"]),
            any(&["memory = '16KiB'", "memory = '128KiB'", ""]),
            "[flows.t]\nwrite_strategy = 'delete_insert'",
            &format!("source = {{ connection = 'app', table = '{}.t' }}", database.schema()),
            &format!("cursor_column = {:?}", &["a", "b"][..self.cursors]),
            self.kind.lookback(),
            if self.includes_nulls { "null_cursors = 'include'" } else { "" },
            if self.unique_key { "unique_key = ['id']" } else { "" },
            any(&["", "", "slices = 1", "slices = 3", "slices = 7"]),
            "[flows.t.destination]\nconnection = 'lake'\ntable = 't'",
            any(&["", "", "partition_by = ['region']"]),
            &table_properties(self.deletion_vectors, self.change_feed),
        ];
        lines.join("\n")
    }
}

fn random_row(random: &mut StdRng, id: u32, near: i64) -> Row {
    let mut cursor = || random.random_bool(0.93).then(|| (near + random.random_range(-12..=12)).clamp(0, CURSORS - 1));
    Row { id, cursors: [cursor(), cursor()], note: random.random() }
}

/// A few corrections, moves, doubles and new rows, or the loss of a whole range.
fn change(source: &mut Vec<Row>, random: &mut StdRng) {
    for _ in 0..*[0, 1, 3, 40].choose(random).unwrap() {
        let (at, near) = (random.random_range(0..source.len()), random.random_range(0..CURSORS));
        match random.random_range(0..5) {
            0 => source[at].note = random.random(),
            1 => source[at] = random_row(random, source[at].id, near),
            2 => source.push(source[at].clone()),
            3 => drop(source.swap_remove(at)),
            _ => source.push(Row { id: random.random_range(1000..100_000), ..random_row(random, 0, near) }),
        }
    }
    if random.random_bool(0.2) {
        let first = random.random_range(0..CURSORS);
        source.retain(|row| row.cursors[0].is_none_or(|cursor| !(first..first + 20).contains(&cursor)));
    }
    source.shuffle(random);
}

fn random_window(random: &mut StdRng) -> Window {
    let start = random.random_range(0..CURSORS);
    let end = start + [1, 5, 30, 100].choose(random).unwrap();
    (random.random_bool(0.7).then_some(start), random.random_bool(0.6).then_some(end))
}

fn check(route: Route, random: &mut StdRng) {
    let case = Case {
        kind: *[Kind::Integer, Kind::Date, Kind::Timestamp, Kind::Text].choose(random).unwrap(),
        cursors: 1 + usize::from(random.random_bool(0.3)),
        includes_nulls: random.random_bool(0.3),
        unique_key: random.random_bool(0.3),
        deletion_vectors: random.random(),
        change_feed: random.random(),
    };
    let database = case.source(random);
    let settings = case.settings(&database, random);
    println!("{case:?}\n{settings}");
    let mut project = Project::on(route, &settings);
    let mut source: Vec<Row> = (0..400).map(|id| random_row(random, id, i64::from(id) * CURSORS / 400)).collect();
    let mut table = Vec::new();

    for step in 0..6 {
        change(&mut source, random);
        case.store(&database, &source);
        if random.random() {
            database.execute("analyze t");
        }
        let window = if step == 0 { (None, None) } else { random_window(random) };
        let bounds = [("--start-cursor", window.0), ("--end-cursor", window.1)];
        let bounds: Vec<_> =
            bounds.iter().filter_map(|(flag, bound)| Some(format!("{flag}={}", case.kind.spell((*bound)?)))).collect();
        let result = project.run("t", &bounds.iter().map(String::as_str).collect::<Vec<_>>());
        println!("{window:?}: {result}");

        let due = case.model(&table, &source, window);
        let before = std::mem::replace(&mut table, due);
        assert_same(&project.table("t").rows(), &case.lines(&table));
        let committed = result["status"] == "committed";
        assert_eq!(committed, case.lines(&before) != case.lines(&table), "a commit is made just when rows change");
        if committed && case.change_feed {
            assert_feed_tells_the_last_commit(&project, "t", &COLUMNS);
        }
        match random.random_range(0..8) {
            0 => drop(project.reglaze(&["maintain"]).ok()),
            1 if committed => {
                project.reglaze(&["undo", request_id(&result), "--yes"]).ok();
                table = before;
            }
            _ => continue,
        }
        assert_same(&project.table("t").rows(), &case.lines(&table));
    }

    let differs = case.lines(&table) != case.lines(&source);
    project.reglaze(&["verify"]).exits(differs.into());
    project.reglaze(&["verify", "--repair"]).ok();
    assert_same(&project.table("t").rows(), &case.lines(&source));
}

#[test]
fn any_history_of_windows_ends_as_the_model_does() {
    for_seeds(0..6, |random| check(Route::Run, random));
}

#[test]
fn any_history_over_kafka_ends_as_the_model_does() {
    for_seeds(10..11, |random| check(Route::Kafka, random));
}
