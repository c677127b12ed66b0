//! `status`, `cancel` and `retry`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use reglaze_coordinator::Sender;
use reglaze_flow::{Error, Result, Settings};
use reglaze_ledger::{Ledger, RequestStatus};
use reglaze_plan::{Accepted, Outcome, SliceStatus, Status};
use serde_json::{Value, json};

use super::load::Printed;
use super::route;
use crate::Exit;
use crate::arguments::{Consent, Format, Workers};
use crate::engine::{Engine, stop_signal};
use crate::show::{self, number, say};

pub(super) async fn find(settings: &Settings, id: &str) -> Result<(Ledger, Accepted)> {
    if let Some(ledger) = Ledger::find(&settings.state).await?
        && let Some(request) = ledger.request(id).await?
    {
        return Ok((ledger, request));
    }
    Err(Error::permanent(format!(
        "the ledger has no request {id:?}; it may not have reached a coordinator yet, or be older than state_retain"
    )))
}

fn to_json(status: &RequestStatus) -> Value {
    let summary = status.summary();
    let slice = |slice: &SliceStatus| json!({"slice": slice.label, "state": slice.state, "rows": slice.rows, "worker": slice.worker, "error": slice.error});
    let mut line = summary.to_json();
    line["accepted_at"] = json!(status.request.accepted_at);
    line["windows"] = json!(status.request.parts.len());
    line["windows_ended"] = json!(status.outcomes.len());
    line["slices"] = summary.slices.iter().map(slice).collect();
    line
}

pub async fn status(settings: &Settings, id: &str, format: Format) -> Result<Exit> {
    let (ledger, request) = find(settings, id).await?;
    let status = ledger.status(request).await?;
    if format.json {
        say(to_json(&status));
        return Ok(Exit::Success);
    }
    let summary = status.summary();
    say(format_args!("request   {id}\nflow      {}\nstatus    {}", summary.flow, summary.status));
    say(format_args!("accepted  {}", show::instant(status.request.accepted_at)));
    summary.trace_id.iter().for_each(|trace| say(format_args!("trace     {trace}")));
    summary.warnings.iter().for_each(|warning| say(format_args!("warning   {warning}")));
    summary.error.iter().for_each(|error| say(format_args!("error     {error}")));

    let window = |outcome: &Outcome| {
        let (counts, version) =
            (outcome.counts, outcome.version.map(|version| version.to_string()).unwrap_or_default());
        let which = format!("{} of {} {}", outcome.part + 1, status.request.parts.len(), show::window(&outcome.window));
        vec![
            which,
            outcome.status.to_string(),
            version,
            number(counts.rows_read),
            number(counts.rows_written),
            number(counts.rows_deleted),
        ]
    };
    let windows = status.outcomes.iter().chain(&status.pending).map(window);
    say(format_args!("\n{}", show::table(&["window", "status", ">version", ">read", ">written", ">deleted"], windows)));
    if !summary.slices.is_empty() {
        let slice = |slice: SliceStatus| {
            let state = format!("{:?}", slice.state).to_lowercase();
            vec![slice.label, state, number(slice.rows), slice.worker.unwrap_or_default()]
        };
        say(format_args!(
            "\n{}",
            show::table(&["slice", "state", ">rows", "worker"], summary.slices.into_iter().map(slice))
        ));
    }
    Ok(Exit::Success)
}

pub async fn recent(settings: &Settings, limit: usize, format: Format) -> Result<Exit> {
    let mut statuses: Vec<RequestStatus> = Vec::new();
    if let Some(ledger) = Ledger::find(&settings.state).await? {
        statuses = stream::iter(ledger.recent(limit).await?)
            .map(|request| ledger.status(request))
            .buffered(16)
            .try_collect()
            .await?;
    }
    if format.json {
        statuses.iter().for_each(|status| say(to_json(status)));
    } else if statuses.is_empty() {
        show::note("nothing has run yet");
    } else {
        let row = |status: &RequestStatus| {
            let Outcome { request_id, flow, status: state, window, counts, error, .. } = status.summary();
            let error = error.map(|error| gist(&error.to_string(), &flow));
            let accepted = show::instant(status.request.accepted_at);
            vec![
                accepted,
                request_id,
                flow,
                state.to_string(),
                show::window(&window),
                number(counts.rows_read),
                error.unwrap_or_default(),
            ]
        };
        say(show::table(
            &["accepted", "request", "flow", "status", "window", ">read", "error"],
            statuses.iter().map(row),
        ));
    }
    Ok(Exit::Success)
}

/// The start of an error, for a row that names its flow already.
fn gist(error: &str, flow: &str) -> String {
    let whole = error.strip_prefix(&format!("{flow}: ")).unwrap_or(error);
    let start: String = whole.chars().take_while(|c| *c != '\n').take(80).collect();
    if start.len() < whole.len() { start + "…" } else { start }
}

pub async fn cancel(settings: &Settings, id: &str) -> Result<Exit> {
    let (ledger, request) = find(settings, id).await?;
    if ledger.cancel(&request).await? {
        say(format_args!("{id}: cancelled; the windows that it had committed stay"));
        return Ok(Exit::Success);
    }
    Err(Error::permanent(match ledger.status(request).await?.summary().status {
        Status::Queued | Status::Running => format!("{id} is past its last decision, and will end as decided"),
        Status::Committed => format!("{id} has already committed; `reglaze undo` takes it back"),
        status => format!("{id} has already ended: it is {status}"),
    }))
}

pub async fn retry(settings: &Arc<Settings>, id: &str, here: bool, consent: Consent, format: Format) -> Result<Exit> {
    let (ledger, earlier) = find(settings, id).await?;
    let sender = Sender { over_kafka: earlier.resumable && !here, ..Sender::default() };
    let request = reglaze_coordinator::retry(settings, &ledger.status(earlier).await?, sender)?;
    if request.reload {
        show::confirm(consent, format_args!("{id} was a reload, which replaces every row of {}", request.flow))?;
    }
    let mut printed = Printed::new(format);
    if request.resumable {
        // A message cannot carry decided windows. The coordinators find the request among the ledger's open ones.
        show::note(format_args!("{}: left for a coordinator as {}", request.flow, request.id));
        route::wait_for(&ledger, &ledger.accept(request).await?, |outcome| printed.print(outcome)).await;
    } else {
        let engine = Engine::start(settings, Workers::default()).await?;
        route::run_here(&engine.coordinator, request, &stop_signal()?, |outcome| printed.print(outcome)).await;
        engine.stop().await;
    }
    Ok(printed.exit)
}
