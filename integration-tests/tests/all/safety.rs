//! Names and values stay text, and secrets stay secret.

use reglaze_integration_tests::{Mysql, Postgres, Project, Route, server};
use serde_json::json;

use crate::samples::*;

const TABLE: &str = r#"t"`'; drop table canary; --"#;
const CURSOR: &str = r#"c"`' or 1=1; -- {end} $1 ?"#;
/// In order of code point.
const VALUES: [&str; 5] =
    ["%s {start} $1 ?", "' or ''='", "'); drop table canary; --", r"\'; drop table canary; #", "z\\"];

/// `execute` runs statements in the database that `connection` reaches, and `quote` encloses a name in it.
fn names_and_cursors_stay_text(project: &mut Project, connection: &str, quote: &str, execute: impl Fn(&str)) {
    let name = |name: &str| format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)));
    let (table, cursor) = (name(TABLE), name(CURSOR));
    execute(&format!("create table canary (id int); create table {table} ({cursor} varchar(50), note varchar(9))"));
    for value in VALUES {
        let value = if quote == "`" { value.replace('\\', r"\\") } else { value.to_owned() };
        execute(&format!("insert into {table} values ('{}', 'old')", value.replace('\'', "''")));
    }
    let by_name = format!("table = {}", json!(format!("\"{}\"", TABLE.replace('"', "\"\""))));
    let query = format!("select * from {table} where {{start}} is null or {cursor} >= {{start}}");
    for (flow, source) in [("by_name", by_name), ("by_query", format!("query = {}", json!(query)))] {
        project.configure(&format!(
            "[connections.it]\n{connection}\n[flows.{flow}]\nsource = {{ connection = 'it', {source} }}\n\
             destination = {{ connection = 'lake', table = '{flow}' }}\n\
             write_strategy = 'delete_insert'\ncursor_column = {}",
            json!(CURSOR)
        ));
        assert_eq!(project.run(flow, &[])["rows_written"], 5);
        execute(&format!("update {table} set note = '{flow}'"));
        assert_eq!(project.run(flow, &[])["window"]["start"], VALUES[4]);
        for pair in VALUES.windows(2) {
            assert_eq!(project.run(flow, &between(pair[0], pair[1]))["rows_read"], 1, "{pair:?}");
        }
        assert_eq!(project.table(flow).rows(), VALUES.map(|value| format!("{value}|{flow}")));
    }
    execute("select * from canary");
}

#[test]
fn hostile_names_and_cursors_stay_text_in_postgres() {
    let database = Postgres::with("");
    let url = format!("{}?options=-csearch_path%3D{}", server("POSTGRES"), database.schema());
    let connection = format!("kind = 'postgres'\nurl = '{url}'");
    names_and_cursors_stay_text(&mut Project::new(""), &connection, "\"", |sql| database.execute(sql));
}

#[test]
fn hostile_names_and_cursors_stay_text_in_mysql() {
    let database = Mysql::with("do 1");
    let connection = format!("kind = 'mysql'\nurl = '{}'", database.url());
    names_and_cursors_stay_text(&mut Project::new(""), &connection, "`", |sql| database.execute(sql));
}

#[test]
fn hostile_names_and_cursors_stay_text_in_sqlite() {
    let mut project = Project::new("");
    let database = rusqlite::Connection::open(project.path("shop.db")).unwrap();
    let connection = "kind = 'sqlite'\nurl = 'shop.db'";
    names_and_cursors_stay_text(&mut project, connection, "\"", |sql| database.execute_batch(sql).unwrap());
}

/// Anything that climbed out of `deep/lake` or `deep/ledger` would land beside them.
const NESTED: &str = "state_url = 'deep/ledger'\n[connections.lake]\nkind = 'delta'\nurl = 'deep/lake'\n";

#[track_caller]
fn assert_all_within(project: &Project, folders: &[&str]) {
    for file in project.files_in("") {
        let mut known = ["reglaze.toml", "inbox", "logs"].iter().chain(folders);
        assert!(known.any(|folder| file.starts_with(project.path(folder))), "{}", file.display());
    }
}

#[test]
fn a_request_id_is_never_a_path() {
    let mut project = Project::on(Route::Kafka, &format!("{NESTED}{}write_strategy = 'append'", from_inbox("log")));
    let ids = ["../../out", "..", "a/b", "A%2Fb", "it's \"x\"; $(touch out) <b>", "ü ☃"];
    for (number, id) in ids.into_iter().enumerate() {
        project.write(&format!("inbox/log/{number}.csv"), "id,note\n1,a\n");
        let result = project.begin(&["log", "--request-id", id]).wait().ok().result();
        assert_eq!(json!([result["request_id"], result["version"]]), json!([id, number]));
        assert_eq!(project.reglaze(&["status", id, "--json"]).ok().result()["version"], number);
    }
    assert_all_within(&project, &["deep/ledger", "deep/lake/log"]);
}

#[test]
fn no_name_or_partition_value_leads_out_of_the_table() {
    let flow = |table: &str| {
        format!(
            "{NESTED}[flows.'../../../out']\nsource = {{ connection = 'inbox', path = '*.jsonl' }}\n\
             destination = {{ connection = 'lake', table = '{table}', partition_by = ['../p'] }}\n\
             write_strategy = 'append'"
        )
    };
    let mut project = Project::new(&flow("../out"));
    let values = ["..", "../../out", "/", "a\nb", "x=%2F?#"];
    project.write("inbox/1.jsonl", values.map(|value| json!({ "../p": value, "id": 1 }).to_string()).join("\n"));
    assert_ne!(project.reglaze(&["run"]).says(&["../out"]).code, Some(0));

    project.configure(&flow("t"));
    project.reglaze(&["run"]).ok();
    assert_eq!(project.reglaze(&["run", "--json"]).ok().result()["status"], "skipped");
    assert_eq!(reglaze_integration_tests::Table::in_folder(&project.path("deep/lake/t")).select(&["../p"]), values);
    assert_all_within(&project, &["deep/ledger", "deep/lake/t"]);
}

#[test]
fn a_planted_password_is_in_no_output_log_ledger_or_table() {
    const SECRET: &str = "Pl4nt3dSecret";
    let database = visits();
    let with_password = |url: String, path: Option<&str>| {
        let mut url = url::Url::parse(&url).unwrap();
        url.set_password(Some(SECRET)).unwrap();
        path.inspect(|path| url.set_path(path));
        url
    };
    let s3 = server("S3");
    let failing = [
        (format!("kind = 'postgres', url = '{}'", with_password(server("POSTGRES"), Some("absent"))), "table = 't'"),
        (format!("kind = 'mysql', url = '{}', password = '${{PLANTED}}'", server("MYSQL")), "table = 't'"),
        (
            format!("kind = 'http', url = '{s3}', headers = {{ Authorization = 'Bearer ${{PLANTED}}' }}"),
            "path = '/lake'",
        ),
        (format!("kind = 'http', url = '{s3}'"), "path = '/lake', params = { api_key = '${file:planted}' }"),
        (
            format!(
                "kind = 'files', url = 's3://lake/x', options = {{ endpoint = '{s3}', access_key_id = 'testkey', secret_access_key = '{SECRET}' }}"
            ),
            "path = '*.csv'",
        ),
    ];
    let mut settings = visits_by_day(&database, "");
    settings += &format!("[connections.app]\nkind = 'postgres'\nurl = '{}'\n", with_password(server("POSTGRES"), None));
    for (number, (connection, source)) in failing.iter().enumerate() {
        settings = format!(
            "connections.c{number} = {{ {connection} }}\n{settings}[flows.f{number}]\n\
             source = {{ connection = 'c{number}', {source} }}\n\
             destination = {{ connection = 'lake', table = 'f{number}' }}\nwrite_strategy = 'overwrite'\nretries = 0\n"
        );
    }
    let mut project = Project::on(Route::Kafka, &settings);
    project.write("planted", SECRET);
    project.set("PLANTED", SECRET);
    project.set("RUST_LOG", "debug");

    let results = project.begin(&["*"]).wait().exits(1).results();
    assert_eq!(results.iter().filter(|result| result["status"] == "failed").count(), failing.len());
    for command in
        ["run", "plan", "plan --json", "check --connect", "verify", "status", "history visits", "discover c0"]
    {
        project.reglaze(&command.split(' ').collect::<Vec<_>>());
    }
    results.iter().for_each(|result| drop(project.reglaze(&["status", request_id(result)])));
    // An error in the settings shows its line.
    for broken in [settings.replace("kind = 'postgres',", "knid = 'postgres',"), settings.replace("absent'", "absent")]
    {
        project.configure(&broken);
        project.reglaze(&["check"]).exits(2);
    }

    let files = ["logs", ".reglaze", "lake"].map(|folder| project.files_in(folder));
    assert!(files.iter().all(|files| !files.is_empty()));
    for file in files.concat() {
        let content = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert_eq!(content.lines().find(|line| line.contains(SECRET)), None, "in {}", file.display());
    }
}
