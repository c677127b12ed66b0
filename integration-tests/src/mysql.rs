//! A database of a test's own on the shared MySQL server.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts};
use url::Url;

use crate::{RUNTIME, server, unique};

/// The database goes when this is dropped.
pub struct Mysql {
    name: String,
}

impl Mysql {
    /// Makes the database, and runs `statements` in it.
    #[track_caller]
    pub fn with(statements: &str) -> Self {
        let database = Self { name: unique("test") };
        execute(&server("MYSQL"), &format!("create database {}", database.name)).unwrap();
        database.execute(statements);
        database
    }

    pub fn url(&self) -> String {
        Url::parse(&server("MYSQL")).unwrap().join(&self.name).unwrap().into()
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        execute(&self.url(), statements).unwrap();
    }
}

impl Drop for Mysql {
    fn drop(&mut self) {
        let _ = execute(&server("MYSQL"), &format!("drop database {}", self.name));
    }
}

fn execute(url: &str, statements: &str) -> mysql_async::Result<()> {
    RUNTIME.block_on(async {
        let mut connection = Conn::new(Opts::from_url(url)?).await?;
        connection.query_drop(statements).await?;
        connection.disconnect().await
    })
}
