//! Tables, ledgers and files in object stores.

use object_store::ObjectStoreExt;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::prefix::PrefixStore;
use reglaze_integration_tests::{Project, RUNTIME, Route, Table, eventually, server, unique};

use super::rig::{Node, Orders, WHOLE, committed, ledger_on_s3, submit};

#[test]
fn postgres_is_loaded_into_s3_in_one_commit_although_a_worker_and_the_coordinator_are_killed() {
    let orders = Orders::new();
    let project = Project::on_s3(Route::Kafka, &(ledger_on_s3() + &orders.flow()));
    let mut coordinator = Node::coordinator(&project);
    let mut workers = [(); 3].map(|()| Node::worker(&project));
    let submitted = submit(&project, "orders", &WHOLE);
    orders.until_waiting(3);

    workers[0].process.kill();
    eventually("the dead worker's job is given out anew", || coordinator.metric("jobs_sent_again_total", "") > 0.0);
    let table = project.table("orders");
    eventually("files are staged", || !table.stored_files().is_empty());
    assert_eq!(table.version(), None);

    coordinator.process.kill();
    orders.change();
    orders.open_gate();
    let _successor = Node::coordinator(&project);
    assert_eq!(committed(submitted)["rows_written"], 800);
    orders.assert_loaded_cleanly(&project);
}

#[test]
fn files_on_azure_are_loaded_once_each_into_a_table_on_azure_with_the_ledger_there_too() {
    let (prefix, endpoint) = (unique("test"), server("AZURE"));
    let options = format!("{{ endpoint = '{endpoint}', account_name = 'test', account_key = 'dGVzdGtleQ==' }}");
    let project = Project::new(&format!(
        "state_url = 'az://lake/{prefix}/ledger'\nstate_options = {options}\n\
         [connections.inbox]\nkind = 'files'\nurl = 'az://lake/{prefix}/inbox'\noptions = {options}\n\
         [connections.lake]\nkind = 'delta'\nurl = 'az://lake/{prefix}/tables'\noptions = {options}\n\
         [flows.prices]\nsource = {{ connection = 'inbox', path = '*.csv' }}\n\
         destination = {{ connection = 'lake', table = 'prices' }}\n\
         write_strategy = 'replace_using'\nreplace_using = ['item']\nsequence_by = 'revision'\n"
    ));
    let folder = |name: &str| {
        let container = MicrosoftAzureBuilder::new().with_endpoint(endpoint.clone()).with_allow_http(true);
        let container = container.with_account("test").with_access_key("dGVzdGtleQ==").with_container_name("lake");
        PrefixStore::new(container.build().unwrap(), format!("{prefix}/{name}"))
    };
    let upload =
        |name: &str, text: &'static str| RUNTIME.block_on(folder("inbox").put(&name.into(), text.into())).unwrap();
    let _fleet = [Node::coordinator(&project), Node::worker(&project)];

    upload("1.csv", "item,revision,price\ntea,1,3\nrice,1,2\n");
    committed(submit(&project, "prices", &[]));
    upload("2.csv", "item,revision,price\ntea,2,4\n");
    assert_eq!(committed(submit(&project, "prices", &[]))["rows_read"], 1);

    let table = Table::in_store(folder("tables/prices"));
    assert_eq!((table.version(), table.rows()), (Some(1), vec!["rice|1|2".to_owned(), "tea|2|4".to_owned()]));
    assert!(RUNTIME.block_on(folder("ledger").head(&"ledger.json".into())).is_ok());
    assert!(!project.path(".reglaze").exists());
}
