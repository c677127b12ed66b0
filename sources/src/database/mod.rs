#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn postgres(
    flow: &Arc<Flow>,
    database: &Database,
    relation: &Relation,
    row_security: bool,
) -> Box<dyn Source> {
    todo!()
}
pub(crate) fn mysql(
    flow: &Arc<Flow>,
    database: &Database,
    relation: &Relation,
    zero_dates_as_null: bool,
) -> Box<dyn Source> {
    todo!()
}
pub(crate) fn sqlite(flow: &Arc<Flow>, file: &SqliteFile, relation: &Relation) -> Box<dyn Source> {
    todo!()
}
/// The tables of a database.
pub async fn discover(connection: &Connection) -> Result<Vec<Discovered>> {
    todo!()
}

/// A table, with guesses at how to load it.
#[derive(Debug, Clone, PartialEq)]
pub struct Discovered {
    /// As `source.table` takes it.
    pub table: String,
    pub schema: Option<String>,
    pub name: String,
    pub comment: Option<String>,
    pub primary_key: Vec<String>,
    pub cursor: Option<(String, CursorKind)>,
}
