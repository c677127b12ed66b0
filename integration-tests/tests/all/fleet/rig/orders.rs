//! A source whose readers wait in the middle of a job for as long as a test likes, at no cost in CPU.

use reglaze_integration_tests::{Postgres, Project, Table, eventually, server};

pub const SLICES: usize = 8;
/// Typed bounds, so that cutting the slices reads no row.
pub const WHOLE: [&str; 4] = ["--start-cursor", "0", "--end-cursor", "800"];

/// The view `orders`, of 800 rows. The first 200 can always be read, so that an attempt has staged files by the time
/// that its workers wait at the gate. The gate is an advisory lock, and is shut at first.
pub struct Orders {
    pub database: Postgres,
}

// A reader polls, since a slice gives up on a lock that it has to wait for. The second lock only shows that it is there.
const SCHEMA: &str = "
    create table stock as select id, md5(id::text) as note from generate_series(0, 799) id;
    analyze stock;
    create function gate(id int, note text) returns text stable language plpgsql set search_path from current as $$
    declare
        key int := current_schema()::regnamespace::oid::int;
    begin
        while id >= 200 and not pg_try_advisory_xact_lock_shared(key, 1) loop
            perform pg_advisory_xact_lock_shared(key, 2), pg_sleep(0.05);
        end loop;
        return note;
    end $$;
    create view orders as select id, gate(id, note) as note from stock;";
const KEY: &str = "current_schema()::regnamespace::oid::int";

impl Orders {
    pub fn new() -> Self {
        Self::at(&server("POSTGRES"))
    }

    pub fn at(url: &str) -> Self {
        let orders = Self { database: Postgres::at(url, SCHEMA) };
        orders.shut_gate();
        orders
    }

    /// The flow `orders`, to which more settings may be appended.
    pub fn flow(&self) -> String {
        self.database.flow("orders")
            + &format!("write_strategy = 'delete_insert'\ncursor_column = 'id'\nslices = {SLICES}\n")
    }

    pub fn shut_gate(&self) {
        self.database.execute(&format!("select pg_advisory_lock({KEY}, 1)"));
    }

    pub fn open_gate(&self) {
        self.database.execute(&format!("select pg_advisory_unlock({KEY}, 1)"));
    }

    /// The server's processes whose readers wait at the gate.
    pub fn waiting(&self) -> Vec<String> {
        self.database
            .rows(&format!("select pid from pg_locks where locktype = 'advisory' and classid = {KEY} and objid = 2"))
    }

    #[track_caller]
    pub fn until_waiting(&self, readers: usize) {
        eventually(&format!("{readers} readers wait at the gate"), || self.waiting().len() == readers);
    }

    /// Changes every row, so that a table shows which snapshot each of its rows came from.
    pub fn change(&self) {
        self.database.execute("update stock set note = md5(note)");
    }

    pub fn rows(&self) -> Vec<String> {
        self.database.rows("select id, note from stock")
    }

    /// The table has the source's present rows from its only commit.
    #[track_caller]
    pub fn assert_loaded_once(&self, table: &Table) {
        assert_eq!((table.version(), table.rows()), (Some(0), self.rows()));
    }

    /// Also, `cleanup` leaves the table's files and no others.
    #[track_caller]
    pub fn assert_loaded_cleanly(&self, project: &Project) {
        project.reglaze(&["cleanup"]).ok();
        let table = project.table("orders");
        self.assert_loaded_once(&table);
        assert_eq!(table.stored_files(), table.files());
    }
}
