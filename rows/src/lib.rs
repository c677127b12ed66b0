//! What happens to rows between a source and a table.
//!
//! In order: [`Retype`] applies `types`, [`in_window`] cuts to the window, [`Transform`] applies the transform, and
//! [`Conform`] makes the rows the table's and enforces its rules. All of it is computation on Arrow batches.
//!
//! Rows have *plain* types from `Retype` on: Boolean, Int8 to Int64, Float32, Float64, Decimal128, Utf8, Binary,
//! Date32, Timestamp in microseconds (zone `UTC`, or none), and lists (item `element`), structs and maps of those.
//! A column that a text source never saw a value in has the type Null until it is conformed.
#![allow(unused_variables)]

use std::ops::{Add, AddAssign};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use reglaze_flow::{ColumnType, Columns, Cursor, CursorKind, OnSchemaChange, Result, Window};
use serde::{Deserialize, Serialize};

pub fn arrow_type(column_type: &ColumnType) -> DataType {
    todo!()
}

/// The type as `types` and Delta spell it, for messages.
pub fn type_name(data_type: &DataType) -> String {
    todo!()
}

/// The plain type that holds every value of `data_type`, if there is one.
pub fn plain_type(data_type: &DataType) -> Option<DataType> {
    todo!()
}

/// Casts with no value rounded, wrapped or nulled; otherwise fails, naming `column` and the value. Struct fields
/// match by name, and a missing one is NULL. Timestamps that gain or lose a zone are in `zone`.
pub fn cast_exactly(column: &str, values: &ArrayRef, to: &DataType, zone: Tz) -> Result<ArrayRef> {
    todo!()
}

/// The index of the column called `name`: exactly, or else in another letter case. The error lists the columns.
/// `role` is the setting that names it, such as `cursor_column`.
pub fn find_column(schema: &Schema, name: &str, role: &str) -> Result<usize> {
    todo!()
}

/// A schema that travels in a plan.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredSchema(pub SchemaRef);

impl Serialize for StoredSchema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        todo!()
    }
}

impl<'de> Deserialize<'de> for StoredSchema {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        todo!()
    }
}

/// What `now()` and `current_date()` mean in one run.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub now: DateTime<Utc>,
    pub zone: Tz,
}

/// Casts a source's columns to what `types` asks for, and the rest to plain types.
pub struct Retype {}

impl Retype {
    pub fn new(source: &SchemaRef, columns: &Columns, zone: Tz) -> Result<Self> {
        todo!()
    }
    pub fn schema(&self) -> &SchemaRef {
        todo!()
    }
    pub fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        todo!()
    }
}

/// `None` if the type cannot be a cursor.
pub fn cursor_kind(data_type: &DataType) -> Option<CursorKind> {
    todo!()
}

/// `None` for NULL, or for a type that cannot be a cursor.
pub fn cursor_at(values: &dyn Array, row: usize) -> Option<Cursor> {
    todo!()
}

/// The least and the greatest value. `None` if all are NULL, or for a type that cannot be a cursor.
pub fn cursor_extremes(values: &dyn Array) -> Option<(Cursor, Cursor)> {
    todo!()
}

/// The greatest value that is not infinite.
pub fn greatest_finite(values: &dyn Array) -> Option<Cursor> {
    todo!()
}

/// Which rows have any of their `cursors` (at least one) in the window. The result has no NULLs.
pub fn in_window(cursors: &[ArrayRef], window: &Window) -> Result<BooleanArray> {
    todo!()
}

/// `name = value` for these columns of one row, for messages. Long values are cut short.
pub fn show_row(rows: &RecordBatch, columns: &[usize], row: usize) -> String {
    todo!()
}

/// A flow's `transform`, checked against the source's columns.
pub struct Transform {}

impl Transform {
    pub fn new(source: &SchemaRef, transform: &reglaze_flow::Transform, moment: Moment) -> Result<Self> {
        todo!()
    }
    pub fn schema(&self) -> &SchemaRef {
        todo!()
    }
    /// The final name of a source column that the strategy relies on. Fails if it is missing, dropped or recomputed.
    /// `role` is the setting that names it. A column that `add` makes anew may be followed only if `may_be_added`.
    pub fn follow(&self, column: &str, role: &str, may_be_added: bool) -> Result<String> {
        todo!()
    }
    /// Also returns which of the given rows passed the filter, if there is one.
    pub fn apply(&self, rows: RecordBatch) -> Result<(RecordBatch, Option<BooleanArray>)> {
        todo!()
    }
}

/// A SQL condition on rows. Spark's spellings of the common date functions work, and so do its backquotes.
pub struct Predicate {}

impl Predicate {
    pub fn new(sql: &str, schema: &SchemaRef, moment: Moment) -> Result<Self> {
        todo!()
    }
    /// Where it is true. The result has no NULLs.
    pub fn matches(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        todo!()
    }
    /// Windows that every matching row lies in, one for each column that the condition bounds.
    pub fn ranges(&self) -> Vec<(String, Window)> {
        todo!()
    }
}

/// The table's columns after a run.
pub struct Evolution {
    pub schema: SchemaRef,
    pub warnings: Vec<String>,
}

/// Matches `incoming` to `table` by name in any letter case, and follows `on_schema_change`, for nested fields too.
/// The table's fields stay as they are, with their metadata. Fails on a type that cannot become the table's.
/// With no table, gives the columns of a new one. Generated columns are not missed.
pub fn evolve(
    table: Option<&SchemaRef>,
    incoming: &Schema,
    rules: &Rules,
    policy: OnSchemaChange,
) -> Result<Evolution> {
    todo!()
}

/// What a table demands of new rows beside its schema, in Spark's SQL.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules {
    /// Names and conditions: CHECK constraints and invariants.
    pub constraints: Vec<(String, String)>,
    /// Columns and the expressions that they are generated by.
    pub generated: Vec<(String, String)>,
}

/// Gives rows exactly the table's schema, and enforces NOT NULL and the table's [`Rules`].
pub struct Conform {}

impl Conform {
    /// Fails, naming it, on a rule that cannot be evaluated.
    pub fn new(incoming: &SchemaRef, table: &SchemaRef, rules: &Rules, moment: Moment) -> Result<Self> {
        todo!()
    }
    pub fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        todo!()
    }
}

/// A 128-bit hash of each row, over its values and the names and types of its columns. Stored in tables, so it
/// never changes between releases or machines.
pub fn row_hashes(rows: &RecordBatch) -> Result<Vec<u128>> {
    todo!()
}

/// The count of a set of rows and the wrapping sum of their hashes, which no order or slicing changes.
/// Displays, parses and serialises as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub rows: u64,
    pub sum: u128,
}

impl Fingerprint {
    pub fn of(rows: &RecordBatch) -> Result<Self> {
        Ok(row_hashes(rows)?.into_iter().map(Self::of_row).fold(Self::default(), Add::add))
    }

    pub fn of_row(hash: u128) -> Self {
        Self { rows: 1, sum: hash }
    }
}

impl Add for Fingerprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl AddAssign for Fingerprint {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
