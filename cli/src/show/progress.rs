//! A progress bar for each running request, on a terminal.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use reglaze_ledger::Ledger;
use reglaze_plan::{Outcome, SliceState, Status};

use super::counted;

pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shows how far the request is until it is dropped. It reads the ledger, so it works on either route.
pub async fn show_progress(ledger: &Ledger, id: &str) -> Infallible {
    if !std::io::stderr().is_terminal() {
        return std::future::pending().await;
    }
    let mut bar = None;
    loop {
        tokio::time::sleep(Duration::from_millis(if bar.is_some() { 200 } else { 400 })).await;
        let Ok(Some(request)) = ledger.request(id).await else { continue };
        let parts = request.parts.len();
        let pending = ledger.status(request).await.ok().and_then(|status| status.pending);
        if let Some(pending) = pending.filter(|pending| pending.status == Status::Running) {
            update(bar.get_or_insert_with(new_bar), &pending, parts);
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {bar:30} {msg} {elapsed}");
    let bar = ProgressBar::new(1).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

fn update(bar: &ProgressBar, pending: &Outcome, parts: usize) {
    let done = pending.slices.iter().filter(|slice| slice.state == SliceState::Done).count();
    let rows: u64 = pending.slices.iter().map(|slice| slice.rows).sum();
    bar.set_prefix(match parts {
        1 => pending.flow.clone(),
        _ => format!("{} (window {} of {parts})", pending.flow, pending.part + 1),
    });
    bar.set_message(match pending.slices.len() {
        0 => "planning,".to_owned(),
        jobs => format!("{done} of {}, {},", counted(jobs, "job"), counted(rows, "row")),
    });
    bar.set_length(pending.slices.len().max(1) as u64);
    bar.set_position(done as u64);
    bar.tick();
}
