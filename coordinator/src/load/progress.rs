//! A stream's progress, which lives in the table and moves in the same commit as its rows.
//!
//! A `txn` action holds only a number, so the progress itself is a small object that the number names.

use reglaze_flow::{Context, Error, Flow, Result};
use reglaze_lake::Snapshot;
use reglaze_store::{Path, Store};
use serde_json::Value;

pub(crate) struct Progress<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) table: &'a Store,
}

impl Progress<'_> {
    /// What `undo` puts back when the stream had no progress.
    pub(crate) const NONE: i64 = 0;

    pub(crate) fn app_id(&self) -> String {
        format!("reglaze/{}/progress", self.flow.name)
    }

    pub(crate) fn folder(&self) -> Path {
        Path::from_iter(["_reglaze", "progress", &self.flow.name])
    }

    pub(crate) fn path(&self, id: i64) -> Path {
        self.folder().join(format!("{id}.json"))
    }

    pub(crate) async fn id_in(&self, snapshot: &Snapshot) -> Result<i64> {
        Ok(snapshot.transaction(&self.app_id()).await?.unwrap_or(Self::NONE))
    }

    pub(crate) async fn read(&self, id: i64) -> Result<Option<Value>> {
        if id == Self::NONE {
            return Ok(None);
        }
        let path = self.path(id);
        let json = self.table.get(&path).await?.ok_or_else(|| {
            Error::permanent(format!(
                "{} has lost {path}, which says what was loaded; put it back, or rebuild the table with --reload",
                self.table
            ))
        })?;
        serde_json::from_slice(&json).or_permanent(format_args!("reading {path} of {}", self.table))
    }

    pub(super) async fn write(&self, id: i64, progress: &Value) -> Result<()> {
        self.table.create(&self.path(id), progress.to_string().into()).await.map(drop)
    }
}
