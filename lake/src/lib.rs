//! Delta tables: snapshots, files, statistics and the commit.
#![allow(unused_variables)]

use std::collections::{BTreeMap, HashMap};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use reglaze_flow::{Cursor, Destination, Result};
use reglaze_rows::{Fingerprint, Rules};
use reglaze_store::{Created, Path, Store};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// A Delta table's folder, which need not exist yet. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Table {}

impl Table {
    pub fn new(store: Store) -> Self {
        todo!()
    }

    pub fn store(&self) -> &Store {
        todo!()
    }

    /// The latest version. `None` if there is no table.
    pub async fn snapshot(&self) -> Result<Option<Snapshot>> {
        todo!()
    }

    pub async fn snapshot_at(&self, version: u64) -> Result<Snapshot> {
        todo!()
    }

    /// The commit of that version. `None` if it is not in the log.
    pub async fn commit_at(&self, version: u64) -> Result<Option<Commit>> {
        todo!()
    }

    /// The versions whose commits are still in the log, in order.
    pub async fn versions(&self) -> Result<Vec<u64>> {
        todo!()
    }

    /// Writes exactly this version, durably, unless it is taken. Never tries another version.
    pub async fn try_commit(&self, version: u64, commit: &Commit) -> Result<Created> {
        todo!()
    }

    /// Writes a checkpoint if `version` is due one by `delta.checkpointInterval`. Tags survive it.
    pub async fn checkpoint_if_due(&self, version: u64, shape: &Shape) -> Result<()> {
        todo!()
    }

    /// Every path (of data, change data or a deletion vector) that a version in the log or its checkpoints names,
    /// with when the table stopped needing it, or `None` if the latest version has it.
    pub async fn named_paths(&self) -> Result<HashMap<Path, Option<DateTime<Utc>>>> {
        todo!()
    }

    /// Reads a file as the table's rows: with its partition values, and NULL for columns that it lacks. `columns` are
    /// indices into the shape's schema, in the order wanted; `None` is all. Holds little of the file at a time.
    pub async fn read(&self, shape: &Shape, file: &DataFile, columns: Option<&[usize]>) -> Result<FileRows> {
        todo!()
    }

    /// The file's rows less those that its deletion vector removes: from the log, or else from the footer.
    pub async fn count_rows(&self, file: &DataFile) -> Result<u64> {
        todo!()
    }

    /// Stores one object, named by `id`, with a vector for each file that holds its earlier deletions and these row
    /// numbers. Returns the files as they are to be added again.
    pub async fn delete_rows(&self, id: u128, deletions: Vec<(DataFile, RoaringTreemap)>) -> Result<Vec<DataFile>> {
        todo!()
    }

    /// The `id` of the deletion vectors at this path, if it holds some.
    pub fn deletion_vector_id(path: &Path) -> Option<u128> {
        todo!()
    }
}

pub type FileRows = BoxStream<'static, Result<FileChunk>>;

/// Consecutive rows of a file, the deleted ones too, so that row numbers can be counted.
pub struct FileChunk {
    pub first_row: u64,
    pub rows: RecordBatch,
    /// False for rows that the file's deletion vector removes. `None` if there are none here.
    pub live: Option<arrow::array::BooleanArray>,
}

impl FileChunk {
    pub fn into_live(self) -> Result<RecordBatch> {
        todo!()
    }
}

/// One version of a table.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub version: u64,
    pub shape: Shape,
    pub files: Vec<DataFile>,
}

impl Snapshot {
    /// The version of the `txn` action with this application id.
    pub async fn transaction(&self, app_id: &str) -> Result<Option<i64>> {
        todo!()
    }
}

/// A table's `protocol` and `metaData`: all that is needed to read and write its files. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {}

impl Shape {
    /// Of a new table, with the lowest protocol that the columns and `table_properties` allow.
    pub fn create(schema: &SchemaRef, destination: &Destination, id: &str, now: DateTime<Utc>) -> Result<Self> {
        todo!()
    }

    /// With other columns. The protocol is raised only for a `timestamp_ntz` column. Equal to `self` if they are the same.
    pub fn with_schema(&self, schema: &SchemaRef) -> Result<Self> {
        todo!()
    }

    pub fn with_description(&self, description: &str) -> Self {
        todo!()
    }

    pub fn with_property(&self, name: &str, value: &str) -> Self {
        todo!()
    }

    /// In plain types, with partition columns in their places, and with each field's Delta metadata.
    pub fn schema(&self) -> &SchemaRef {
        todo!()
    }

    pub fn id(&self) -> &str {
        todo!()
    }

    pub fn partition_columns(&self) -> &[String] {
        todo!()
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        todo!()
    }

    /// Such as `reader 3, writer 7 (timestampNtz)`.
    pub fn protocol(&self) -> String {
        todo!()
    }

    /// Refuses, by name, a feature that we cannot read.
    pub fn check_readable(&self) -> Result<()> {
        todo!()
    }

    /// Refuses, by name, a feature that we cannot honour in a write.
    pub fn check_writable(&self) -> Result<()> {
        todo!()
    }

    pub fn rules(&self) -> Rules {
        todo!()
    }

    pub fn append_only(&self) -> bool {
        todo!()
    }

    pub fn has_change_feed(&self) -> bool {
        todo!()
    }

    pub fn takes_deletion_vectors(&self) -> bool {
        todo!()
    }

    /// What the log tells of a column in a file, from its partition value, our tags or its statistics.
    pub fn bounds(&self, file: &DataFile, column: &str) -> Bounds {
        todo!()
    }
}

/// Always true of a file's live rows, though perhaps loose. `None` is unknown.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Bounds {
    /// No value is below or above these. Set only for a type that can be a cursor.
    pub min: Option<Cursor>,
    pub max: Option<Cursor>,
    /// `min` and `max` are values that live rows really have.
    pub exact: bool,
    /// It is certain that no value is NULL.
    pub no_nulls: bool,
    /// It is certain that every value is NULL.
    pub all_null: bool,
}

/// An `add` action, whole, so that a `remove` can repeat it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Byte for byte as in the log.
    pub path: String,
    pub size: u64,
}

impl DataFile {
    /// Where it is below the table's folder.
    pub fn location(&self) -> Result<Path> {
        todo!()
    }

    /// The path and the deletion vector together, which is how the log tells files apart.
    pub fn identity(&self) -> String {
        todo!()
    }

    /// Live rows, if the log says.
    pub fn rows(&self) -> Option<u64> {
        todo!()
    }

    /// Rows that its deletion vector removes.
    pub fn deleted_rows(&self) -> u64 {
        todo!()
    }

    /// Where its deletion vector is, if in a file below the table's folder.
    pub fn deletion_vector_location(&self) -> Option<Path> {
        todo!()
    }

    /// Of its live rows, if we wrote the file and nothing has been deleted from it.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        todo!()
    }

    /// About how many bytes its rows take in Arrow: from our tags, or else a guess from its size.
    pub fn row_bytes(&self) -> u64 {
        todo!()
    }

    /// Equal for files of one partition.
    pub fn partition(&self) -> BTreeMap<String, Option<String>> {
        todo!()
    }
}

/// One version's actions: what we write, and what we read of anyone's.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Commit {
    pub timestamp: DateTime<Utc>,
    /// `commitInfo.operation`, and its parameters.
    pub operation: String,
    pub parameters: BTreeMap<String, String>,
    /// `commitInfo.reglaze`, which other writers' commits lack.
    pub note: Option<serde_json::Value>,
    /// Written as `protocol` and `metaData`. Always `None` in a commit that was read; see `reshapes`.
    pub shape: Option<Shape>,
    /// A commit that was read has a `protocol` or `metaData` action.
    pub reshapes: bool,
    pub adds: Vec<DataFile>,
    /// As they were added. In a commit that was read, with no more than its `remove` actions tell.
    pub removes: Vec<DataFile>,
    /// False if rows only move between files, as in a compaction.
    pub data_change: bool,
    /// `cdc` actions.
    pub changes: Vec<DataFile>,
    /// `txn` actions, with no `lastUpdated`, so that they never expire.
    pub transactions: BTreeMap<String, i64>,
}

/// Writes rows of a table's schema as Parquet, straight to their final place, with statistics and tags. Rows are
/// split by partition within the memory given; otherwise a file ends only at [`FileWriter::cut`].
pub struct FileWriter {}

pub struct WriterOptions {
    /// Files are called `<stem>-<number>.parquet`.
    pub stem: String,
    /// Columns whose exact bounds go into the tags.
    pub exact_bounds: Vec<String>,
    /// Whether to compute fingerprints for the tags.
    pub fingerprints: bool,
    /// About how many bytes it may hold.
    pub memory: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Insert,
    Delete,
}

impl FileWriter {
    pub fn new(table: &Table, shape: &Shape, options: WriterOptions) -> Result<Self> {
        todo!()
    }

    /// Writes change data below `_change_data/` instead, with this `_change_type`.
    pub fn for_changes(table: &Table, shape: &Shape, options: WriterOptions, change: Change) -> Result<Self> {
        todo!()
    }

    pub async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        todo!()
    }

    /// Ends the open files, if any.
    pub async fn cut(&mut self) -> Result<()> {
        todo!()
    }

    /// The files are durable when this returns.
    pub async fn finish(self) -> Result<Vec<DataFile>> {
        todo!()
    }
}
