//! A flow's settings for its columns: types, the transform and checks.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Columns {
    /// How to read these source columns.
    pub types: BTreeMap<String, ColumnType>,
    pub transform: Transform,
    pub on_schema_change: OnSchemaChange,
}

/// A Delta type, as `types` spells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnType {
    String,
    Boolean,
    Byte,
    Short,
    Integer,
    Long,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Timestamp,
    TimestampNtz,
    Binary,
    Array(Box<ColumnType>),
}

/// Applied in the order of the fields.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Transform {
    /// Column names and SQL expressions, in the order written.
    pub add: Vec<(String, String)>,
    pub filter: Option<String>,
    pub projection: Projection,
    pub rename: Vec<(String, String)>,
    pub column_names: ColumnNames,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub enum Projection {
    #[default]
    All,
    Select(Vec<String>),
    Drop(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnNames {
    #[default]
    Keep,
    Lower,
    Snake,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnSchemaChange {
    #[default]
    AddColumns,
    Ignore,
    Fail,
}

/// Conditions on the rows read. Columns are named as in the source, or as `add` names them.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Checks {
    /// Together, one key.
    pub unique: Vec<String>,
    pub not_null: Vec<String>,
    pub min_rows: Option<u64>,
}

impl Transform {
    /// The name that a source column has after `rename` and `column_names`.
    pub fn final_name(&self, _source_name: &str) -> String {
        todo!()
    }
}
