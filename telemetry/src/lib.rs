//! Logs, traces, metrics and probes.
#![allow(unused_variables)]

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reglaze_flow::{Result, Telemetry};
use tracing::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A command at a terminal: it prints its own results and warnings, and logs only if `RUST_LOG` asks.
    Command,
    /// These log at `info`.
    Coordinator,
    Worker,
}

/// Sends what is left of the traces when dropped, waiting only briefly for a collector that is down.
pub struct Guard {}

/// Sets up logs on standard error, and traces. Spans get trace ids even when nothing is exported.
pub fn init(settings: &Telemetry, role: Role) -> Result<Guard> {
    todo!()
}

/// The W3C `traceparent` that makes a span elsewhere a child of `span`.
pub fn traceparent(span: &Span) -> Option<String> {
    todo!()
}

/// Makes `span`, which has not been entered, a child of `traceparent`. One that is malformed is ignored.
pub fn join(span: &Span, traceparent: Option<&str>) {
    todo!()
}

pub fn trace_id(span: &Span) -> Option<String> {
    todo!()
}

/// Marks `span` as failed.
pub fn record_error(span: &Span, error: &reglaze_flow::Error) {
    todo!()
}

/// The process's Prometheus metrics.
pub mod metrics {
    use super::Duration;

    /// Starts a flow's series at zero, so that an alert can see a flow that has never run.
    pub fn flow_known(flow: &str, last_success_unix_seconds: Option<i64>) {}
    /// `status` is that of the outcome.
    pub fn window_ended(
        flow: &str,
        status: &str,
        rows_read: u64,
        rows_written: u64,
        rows_deleted: u64,
        took: Duration,
    ) {
    }
    pub fn attempt_retried(flow: &str) {}
    pub fn requests_open(count: usize) {}
    pub fn request_dead_lettered() {}
    /// Jobs that are planned and not yet started, up or down by `change`.
    pub fn jobs_queued(change: i64) {}
    pub fn job_sent_again(flow: &str) {}
    pub fn jobs_running(change: i64) {}
    pub fn job_ended(flow: &str, kind: &str, succeeded: bool, bytes_written: u64, took: Duration) {}
}

/// Serves `/metrics`, `/healthz`, `/readyz` and `pages` in the background. Returns once the address is bound.
pub async fn serve(
    listen: SocketAddr,
    is_ready: Arc<dyn Fn() -> bool + Send + Sync>,
    pages: axum::Router,
) -> Result<SocketAddr> {
    todo!()
}
