//! Sees a request through: its windows in order, each attempt after attempt until it has an outcome.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeZone, Utc};
use futures::future::BoxFuture;
use reglaze_flow::{Cursor, Error, Fault, Flow, Lookback, Result};
use reglaze_ledger::{Mark, Turn};
use reglaze_plan::{Accepted, AttemptId, Decision, Outcome, Status, ambient};
use reglaze_telemetry::{self as telemetry, metrics};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{Instrument, field};

use crate::Coordinator;
use crate::crew::{Crew, backoff};
use crate::target::Target;
use crate::turn::Settlement;

/// How often a window is planned again because of other writers, beyond the flow's `retries`.
const MOST_CONFLICTS: u32 = 10;
const DEPENDENCY_POLL: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Load,
    /// Of the request with this id.
    Undo(&'a str),
    Compact,
}

/// One try at one window, in its own turn on the table.
pub(crate) struct Attempt<'a> {
    pub(crate) coordinator: &'a Coordinator,
    pub(crate) flow: &'a Arc<Flow>,
    pub(crate) request: &'a Accepted,
    pub(crate) target: &'a Target,
    pub(crate) id: AttemptId,
    pub(crate) crew: Crew<'a>,
    /// Filled in as the attempt learns it, so that a failure shows the window too.
    pub(crate) outcome: Outcome,
}

/// One window of a request, over all of its attempts.
struct Tries<'a> {
    flow: &'a Arc<Flow>,
    request: &'a Accepted,
    part: usize,
    purpose: Purpose<'a>,
    target: Target,
    failures: u32,
    conflicts: u32,
    deadline: Option<Instant>,
}

impl Coordinator {
    /// Records the request, unless its id is known, and runs what is left of it. `ended` gets each window's outcome.
    /// An error means that the ledger or the table's log was out of reach, and the request has not ended.
    pub async fn drive(&self, request: Accepted, ended: impl FnMut(&Outcome)) -> Result<()> {
        self.carry_on(&self.ledger.accept(request).await?, ended).await
    }

    pub(crate) async fn carry_on(&self, request: &Accepted, mut ended: impl FnMut(&Outcome)) -> Result<()> {
        for part in 0..request.parts.len() {
            let outcome = match self.ledger.outcome(&request.id, part).await? {
                Some(outcome) => outcome,
                None => self.run_window(request, part, Purpose::Load).await?,
            };
            if outcome.status.succeeded() {
                // A missed mark costs a needless warning about a gap, which is no reason to call the run failed.
                if let Err(error) = self.remember(request, &outcome).await {
                    tracing::warn!(%error, "the time of the run was not recorded");
                }
            }
            if outcome.status == Status::Failed && self.settings.flows.contains_key(&request.flow) {
                // Only the status page goes by it, and only once the request is no longer among the recent ones.
                drop(self.ledger.mark(&request.flow, Mark::Failure, outcome.ended_at).await);
            }
            ended(&outcome);
            if !outcome.status.succeeded() {
                break;
            }
        }
        Ok(())
    }

    /// Boxed, so that all of an attempt's code is compiled in this crate and not in each that awaits it.
    pub(crate) fn run_window<'a>(
        &'a self,
        request: &'a Accepted,
        part: usize,
        purpose: Purpose<'a>,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.trace_window(request, part, purpose))
    }

    async fn trace_window(&self, request: &Accepted, part: usize, purpose: Purpose<'_>) -> Result<Outcome> {
        let span = tracing::info_span!(
            parent: None,
            "window",
            flow = request.flow,
            request_id = request.id,
            start = field::Empty,
            end = field::Empty,
            status = field::Empty,
            rows_read = field::Empty,
            rows_written = field::Empty,
            rows_deleted = field::Empty,
        );
        telemetry::join(&span, request.traceparent.as_deref());
        let began = Instant::now();
        let outcome = self.end_window(request, part, purpose).instrument(span.clone()).await?;
        let (counts, status, (start, end)) = (outcome.counts, outcome.status.name(), outcome.window.texts());
        span.record("start", start).record("end", end).record("status", status);
        span.record("rows_read", counts.rows_read as i64).record("rows_written", counts.rows_written as i64);
        span.record("rows_deleted", counts.rows_deleted as i64);
        span.in_scope(|| {
            outcome.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            match &outcome.error {
                Some(error) => tracing::error!(%error, "the window failed"),
                None => tracing::info!(version = outcome.version, "the window is {status}"),
            }
        });
        outcome.error.iter().for_each(|error| telemetry::record_error(&span, error));
        // Anyone may send a request, so only a configured flow's name becomes a label.
        if matches!(purpose, Purpose::Load) && self.settings.flows.contains_key(&request.flow) {
            metrics::window_ended(
                &request.flow,
                status,
                counts.rows_read,
                counts.rows_written,
                counts.rows_deleted,
                began.elapsed(),
            );
        }
        Ok(outcome)
    }

    async fn end_window(&self, request: &Accepted, part: usize, purpose: Purpose<'_>) -> Result<Outcome> {
        let obstacle = if part == 0 { self.obstacle(request).await? } else { None };
        let opened = async {
            obstacle.map_or(Ok(()), Err)?;
            let flow = self.settings.flow(&request.flow)?;
            Ok::<_, Error>((flow, Target::open(self.access.as_ref(), flow).await?))
        };
        let (flow, target) = match opened.await {
            Ok(opened) => opened,
            // An attempt by a process with other settings may yet commit, and then this window has not failed.
            Err(error) if self.ledger.has_begun(&request.id, part).await? => return Err(error),
            Err(error) => {
                self.ledger.fail(request, error.clone()).await?;
                return self.ledger.outcome(&request.id, part).await?.ok_or(error);
            }
        };
        let mut tries = Tries { flow, request, part, purpose, target, failures: 0, conflicts: 0, deadline: None };
        let mut setbacks = 0;
        loop {
            let failures = tries.failures;
            let tried = async {
                let hold = self.hold(&tries.target).await?;
                let outcome = self.take_turn(&mut tries).await;
                hold.release().await;
                outcome
            };
            match tried.await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) if tries.failures > failures => sleep(backoff(tries.failures)).await,
                Ok(None) => {}
                Err(error) if error.may_pass() && setbacks < flow.retries.max(1) => {
                    setbacks += 1;
                    tracing::warn!(%error, "the attempt was not settled, and will be");
                    sleep(backoff(setbacks)).await;
                }
                Err(error) => return Err(error),
            }
            metrics::attempt_retried(&flow.name);
        }
    }

    /// Why the request cannot run: its refusal, or the failure of one that it waits for.
    async fn obstacle(&self, request: &Accepted) -> Result<Option<Error>> {
        for id in request.after.iter().filter(|_| request.refusal.is_none()) {
            while let Some(earlier) = self.ledger.request(id).await? {
                let Outcome { status, flow, .. } = self.ledger.status(earlier).await?.summary();
                match (status.has_ended(), status.succeeded()) {
                    (false, _) => sleep(DEPENDENCY_POLL).await,
                    (true, true) => break,
                    (true, false) => {
                        return Ok(Some(Error::permanent(format!(
                            "not run, since it depends on {flow}, whose request {id} is {status}"
                        ))));
                    }
                }
            }
        }
        Ok(request.refusal.clone())
    }

    /// `None` if the window needs another attempt.
    async fn take_turn(&self, tries: &mut Tries<'_>) -> Result<Option<Outcome>> {
        let Tries { flow, request, part, ref target, .. } = *tries;
        if let Some(outcome) = self.ledger.outcome(&request.id, part).await? {
            return Ok(Some(outcome));
        }
        let id = self.next_turn(target, &Turn { request_id: request.id.clone(), part }).await?;
        // Every earlier attempt is settled by now, so the window has no outcome only if none of them committed.
        if let Some(outcome) = self.ledger.outcome(&request.id, part).await? {
            self.settle(target, id, Decision::Abort).await?;
            return Ok(Some(outcome));
        }
        self.ledger.enlist(&request.id, part, id).await?;
        let (crew, outcome) = (Crew::new(self, flow, request, id), Outcome::new(request, part, Status::Running));
        let mut attempt = Attempt { coordinator: self, flow, request, target, id, crew, outcome };
        let proposed = match flow.timeout {
            _ if let Some(outcome) = self.ledger.stopped(request, part).await? => Ok(Decision::End(Box::new(outcome))),
            _ if tries.conflicts > MOST_CONFLICTS => Err(Error::permanent(format!(
                "other writers changed the same rows {} times during the run; run it when they are done",
                tries.conflicts
            ))),
            None => attempt.propose(tries.purpose).await,
            Some(limit) => {
                let deadline = *tries.deadline.get_or_insert_with(|| Instant::now() + limit.roughly());
                let late = |_| {
                    Error::permanent(format!(
                        "the run took longer than its timeout of {limit}; raise it, or use --batch-size"
                    ))
                };
                timeout_at(deadline, attempt.propose(tries.purpose)).await.map_err(late).flatten()
            }
        };
        let (proposal, cause) = match proposed {
            Ok(decision) => (decision, None),
            Err(error) if error.may_pass() && tries.failures < flow.retries => {
                tracing::warn!(%error, "the attempt failed, and another will be made");
                tries.failures += 1;
                (Decision::Abort, None)
            }
            Err(error) => (Decision::End(Box::new(attempt.final_outcome().failed(error.clone()))), Some(error)),
        };
        // Only this process could have proposed its files for a commit.
        let commits = matches!(proposal, Decision::Commit(_));
        if !commits {
            attempt.discard_files().await;
        }
        let settled = self.settle(target, id, proposal).await.map_err(|error| match cause {
            // With a full disk, the ledger fails for the same reason as the run, which says it better.
            Some(cause) if error.fault() == Fault::Permanent => cause,
            None if commits => error.within("the commit is decided, and the next run of the table will finish it"),
            _ => error,
        });
        match settled? {
            Settlement::Ended(outcome) => return Ok(Some(*outcome)),
            Settlement::Void if commits => {
                tries.conflicts += 1;
                attempt.discard_files().await;
            }
            Settlement::Void | Settlement::Superseded => {}
        }
        Ok(None)
    }

    /// Moves the flow's marks on.
    async fn remember(&self, request: &Accepted, outcome: &Outcome) -> Result<()> {
        let flow = self.settings.flow(&request.flow)?;
        self.ledger.mark(&flow.name, Mark::Success, outcome.ended_at).await?;
        let Some(resolved) = outcome.resolved.as_ref().filter(|_| watches_gaps(flow)) else { return Ok(()) };
        if request.parts[outcome.part].starts_by_rule() {
            return self.ledger.mark(&flow.name, Mark::Run, request.now).await;
        }
        // A typed window that starts in what was loaded closes the gap as far as it reaches.
        let instant = |bound: &Option<Cursor>| instant_of(bound.as_ref()?, flow);
        let reach = instant(&resolved.window.end).map_or(request.now, |end| end.min(request.now));
        match self.ledger.marked(&flow.name, Mark::Run).await? {
            Some(previous) if instant(&resolved.window.start) <= Some(previous) && previous < reach => {
                self.ledger.mark(&flow.name, Mark::Run, reach).await
            }
            _ => Ok(()),
        }
    }
}

impl Attempt<'_> {
    async fn propose(&mut self, purpose: Purpose<'_>) -> Result<Decision> {
        self.target.make_ready().await?;
        match purpose {
            Purpose::Load => self.load().await,
            Purpose::Undo(request_id) => self.undo(request_id).await,
            Purpose::Compact => self.compact().await,
        }
    }

    pub(crate) fn final_outcome(&self) -> Outcome {
        Outcome { slices: self.crew.slices.clone(), ended_at: ambient::now(), ..self.outcome.clone() }
    }

    /// Ends the window with no commit.
    pub(crate) fn end(&mut self, status: Status) -> Decision {
        self.outcome.end_without_commit(status);
        Decision::End(Box::new(self.final_outcome()))
    }

    pub(crate) async fn discard_files(&mut self) {
        if let Err(error) = self.target.store().delete(std::mem::take(&mut self.crew.written)).await {
            tracing::debug!(%error, "the attempt's files are left for cleanup");
        }
    }
}

/// Whether a missed run can leave a gap.
pub(crate) fn watches_gaps(flow: &Flow) -> bool {
    flow.strategy.window_rule().is_some_and(|rule| !matches!(rule.lookback, Lookback::FromGreatest(_)))
}

fn instant_of(cursor: &Cursor, flow: &Flow) -> Option<DateTime<Utc>> {
    let wall = match *cursor {
        Cursor::Timestamp(micros) => return DateTime::from_timestamp_micros(micros),
        Cursor::LocalTimestamp(micros) => DateTime::from_timestamp_micros(micros)?.naive_utc(),
        Cursor::Date(day) => {
            DateTime::from_timestamp(i64::from(day) * 86_400, 0)?.date_naive().and_time(NaiveTime::MIN)
        }
        Cursor::Integer(_) | Cursor::Text(_) => return None,
    };
    flow.time_zone.from_local_datetime(&wall).earliest().map(|instant| instant.to_utc())
}
