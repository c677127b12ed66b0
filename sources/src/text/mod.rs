//! Finds the types of values that come as text, in CSV and JSON, and parses them.
#![allow(unused)]

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use reglaze_flow::source::TextOptions;
use reglaze_flow::{Flow, Result};
use serde::{Deserialize, Serialize};

use crate::Expected;

/// What some JSON records show of their fields. Surveys of parts merge into that of the whole.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct JsonSurvey {}

impl JsonSurvey {
    /// Takes the text of one object, or of an array of objects, and returns how many rows it holds. On an error,
    /// which the caller gives a place, nothing is recorded.
    pub(crate) fn observe(&mut self, json: &[u8], options: &TextOptions) -> Result<usize> {
        todo!()
    }

    pub(crate) fn merge(&mut self, other: Self) {
        todo!()
    }

    pub(crate) fn settle(self, flow: &Flow, options: &TextOptions, expected: Expected<'_>) -> Result<JsonLayout> {
        todo!()
    }
}

/// The settled type and spelling of each field.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JsonLayout {}

impl JsonLayout {
    pub(crate) fn schema(&self) -> SchemaRef {
        todo!()
    }

    pub(crate) fn decoder(&self, flow: &Flow, options: &TextOptions) -> Result<JsonDecoder> {
        todo!()
    }
}

pub(crate) struct JsonDecoder {}

impl JsonDecoder {
    /// Takes what [`JsonSurvey::observe`] takes, and returns how many rows it holds.
    pub(crate) fn push(&mut self, json: &[u8]) -> Result<usize> {
        todo!()
    }

    /// Whether a chunk's worth of rows has been pushed.
    pub(crate) fn is_full(&self) -> bool {
        todo!()
    }

    /// The rows pushed since the last call, if any.
    pub(crate) fn flush(&mut self) -> Result<Option<RecordBatch>> {
        todo!()
    }
}
