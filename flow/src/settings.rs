//! `reglaze.toml`, checked.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::source::Connection;
use crate::{Flow, Period, Place, Result, Template};

#[derive(Debug, Clone)]
pub struct Settings {
    /// The ledger: `state_url` and `state_options`.
    pub state: Place,
    /// `state_retain`: how long the ledger remembers a request that has ended.
    pub state_retain: Period,
    pub kafka: Option<Kafka>,
    pub telemetry: Telemetry,
    pub resources: Resources,
    pub connections: IndexMap<String, Connection>,
    pub flows: IndexMap<String, Arc<Flow>>,
}

#[derive(Debug, Clone)]
pub struct Kafka {
    pub brokers: Template,
    pub topic_prefix: String,
    /// librdkafka settings.
    pub options: BTreeMap<String, Template>,
    /// Of the jobs topic, when it is created. No more workers than this get jobs.
    pub job_partitions: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Telemetry {
    pub otlp_endpoint: Option<Template>,
    pub listen: Option<SocketAddr>,
    pub log_format: LogFormat,
    /// A link to a trace, with `{trace_id}` in it.
    pub trace_url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// `[resources]`.
#[derive(Debug, Clone)]
pub struct Resources {
    /// `memory`: the bytes of rows that one process holds, over all of its jobs.
    pub memory: u64,
    /// `spill_dir`: where rows beyond that go. The system's temporary folder if unset.
    pub spill_dir: Option<PathBuf>,
    /// `file_size`: the bytes of rows, as they are in memory, that one data file aims to hold.
    pub file_size: u64,
}

impl Settings {
    pub fn load(_file: &Path) -> Result<Self> {
        todo!()
    }

    /// Reads settings from text, as if it were the content of `file`.
    pub fn parse(_text: &str, _file: &Path) -> Result<Self> {
        todo!()
    }

    /// The flow of that name, or an error that names the nearest.
    pub fn flow(&self, _name: &str) -> Result<&Arc<Flow>> {
        todo!()
    }

    /// The flows that match any of the names or globs, and `stage`, each after those that it depends on. With no
    /// pattern, every flow. A disabled flow is chosen only by its exact name.
    pub fn select(&self, _patterns: &[String], _stage: Option<&str>) -> Result<Vec<Arc<Flow>>> {
        todo!()
    }

    /// A JSON Schema of the file, for editors.
    pub fn json_schema() -> serde_json::Value {
        todo!()
    }
}
