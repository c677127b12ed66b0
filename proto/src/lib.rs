//! The Avro messages that cross Kafka. They carry ids; plans and results are in the ledger.
#![allow(unused_variables)]

use serde::{Deserialize, Serialize};

/// Why a payload is not a message.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

pub trait Message: Sized {
    /// In Avro's single-object encoding.
    fn encode(&self) -> Vec<u8> {
        todo!()
    }

    fn decode(payload: &[u8]) -> Result<Self, Unreadable> {
        todo!()
    }
}

/// On `<prefix>.requests`. Also read in Confluent's framing, and as plain JSON.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Request {
    pub request_id: Option<String>,
    pub flow: String,
    pub start_cursor: Option<String>,
    pub end_cursor: Option<String>,
    /// RFC 3339.
    pub now: Option<String>,
    pub batch_size: Option<String>,
    pub reload: bool,
    pub allow_row_drop: bool,
}

/// On `<prefix>.jobs`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub ledger_id: String,
    pub attempt: String,
    pub job: i32,
    /// Counts up each time that the job is given out anew. Of the messages of one delivery, one is run.
    pub delivery: i32,
}

/// On `<prefix>.results`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobResult {
    pub attempt: String,
    pub job: i32,
    pub delivery: i32,
    pub worker: String,
    pub state: JobState,
    /// Read so far.
    pub rows: i64,
    /// Why the worker refused.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// A heartbeat. Also what a state from a later release reads as.
    Running,
    /// The result, or the failure, is in the ledger.
    Ended,
    /// The worker is stopping, and another should run the job.
    HandedBack,
    /// The worker cannot reach the job's plan, since it has another ledger.
    Refused,
}

/// On `<prefix>.events`: the outcome of one window of a request.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Event {
    pub request_id: String,
    pub flow: String,
    /// `committed`, `unchanged`, `skipped`, `failed` or `cancelled`.
    pub status: String,
    /// Which of the request's windows, from 0, and how many it has.
    pub window_index: i32,
    pub window_count: i32,
    pub window_start: Option<String>,
    pub window_end: Option<String>,
    pub version: Option<i64>,
    pub rows_read: i64,
    pub rows_written: i64,
    pub rows_deleted: i64,
    pub rows_stale: i64,
    pub files_added: i64,
    pub files_removed: i64,
    pub trace_id: Option<String>,
    pub error: Option<String>,
}

impl Message for Request {}
impl Message for Job {}
impl Message for JobResult {}
impl Message for Event {}
