//! Has workers run a round of jobs, and sees each through whatever becomes of its worker or its messages.

mod limits;
mod roster;
mod switchboard;

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, OptionFuture};
use reglaze_flow::{Error, Flow, Result};
use reglaze_ledger::{JobKey, Sighting};
use reglaze_plan::{Accepted, AttemptId, Job, Report, SliceState, SliceStatus, Task};
use reglaze_proto::{self as proto, JobState, Message};
use reglaze_queue::{Envelope, Topic};
use reglaze_telemetry::{self as telemetry, metrics};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tracing::Span;

pub(crate) use self::limits::{Limits, Permit, ViewPermit};
pub(crate) use self::roster::backoff;
use self::roster::{Roster, Send};
pub(crate) use self::switchboard::Switchboard;
use self::switchboard::{Line, Word};
use crate::Coordinator;

const TICK: Duration = Duration::from_millis(100);
/// How often the ledger is asked for what messages may have failed to tell.
const POLL: Duration = Duration::from_secs(1);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);

/// A job's label and its task.
pub(crate) type Order = (String, Task);

/// The workers, as one attempt sees them.
pub(crate) struct Crew<'a> {
    coordinator: &'a Coordinator,
    flow: &'a Flow,
    request: &'a Accepted,
    attempt: AttemptId,
    line: Line,
    /// Of every job so far.
    pub(crate) slices: Vec<SliceStatus>,
    /// The files that jobs reported, which go if the attempt does not commit them.
    pub(crate) written: Vec<reglaze_store::Path>,
}

struct Round {
    /// The number of its first job.
    first: u32,
    roster: Roster,
    permits: Vec<Permit>,
    reports: Vec<Option<Report>>,
    /// Its share of the metric.
    queued: i64,
}

impl Drop for Round {
    fn drop(&mut self) {
        metrics::jobs_queued(-self.queued);
    }
}

impl<'a> Crew<'a> {
    pub(crate) fn new(coordinator: &'a Coordinator, flow: &'a Flow, request: &'a Accepted, attempt: AttemptId) -> Self {
        let line = coordinator.switchboard.connect(attempt);
        Self { coordinator, flow, request, attempt, line, slices: Vec::new(), written: Vec::new() }
    }

    pub(crate) fn limits(&self) -> &'a Limits {
        &self.coordinator.limits
    }

    /// The jobs' reports, in their order, or the first failure that is final.
    pub(crate) async fn run(&mut self, orders: Vec<Order>) -> Result<Vec<Report>> {
        if orders.is_empty() {
            return Ok(Vec::new());
        }
        let (first, count) = (self.slices.len() as u32, orders.len());
        let labels: Vec<&str> = orders.iter().map(|(label, _)| label.as_str()).collect();
        self.coordinator.ledger.announce(self.attempt, first, &labels).await?;
        let queued = |label: &str| SliceStatus {
            label: label.to_owned(),
            state: SliceState::Queued,
            rows: 0,
            worker: None,
            error: None,
        };
        self.slices.extend(labels.into_iter().map(queued));

        let roster = Roster::new(count, self.flow.retries, self.coordinator.switchboard.lanes(count), Instant::now());
        let mut round = Round { first, roster, permits: Vec::new(), reports: vec![None; count], queued: 0 };
        let mut orders = orders.into_iter().peekable();
        // Kept across turns of the loop, so that it keeps its place in the line for a connection.
        let mut permit: Option<BoxFuture<'a, Permit>> = None;
        let (mut ticks, mut polled) = (interval(TICK), Instant::now());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !round.roster.is_done() {
            if let Some((_, task)) = orders.peek().filter(|_| permit.is_none() && round.roster.has_room()) {
                permit = Some(self.limits().for_job(self.flow, task.reads_source()).boxed());
            }
            tokio::select! {
                biased;
                Some(word) = self.line.next() => self.hear(&mut round, word).await?,
                Some(granted) = OptionFuture::from(permit.as_mut()) => {
                    permit = None;
                    round.permits.push(granted);
                    if let Some(order) = orders.next() {
                        self.post(&mut round, order).await?;
                    }
                }
                _ = ticks.tick() => {
                    if polled.elapsed() >= POLL {
                        self.poll(&mut round).await?;
                        polled = Instant::now();
                    }
                    let sends = round.roster.tick(Instant::now(), self.coordinator.queue.is_connected());
                    for send in sends.map_err(|(job, error)| self.fail(&round, job, error))? {
                        self.send(&round, send).await;
                    }
                }
            }
            let queued = round.roster.unstarted() as i64;
            metrics::jobs_queued(queued - std::mem::replace(&mut round.queued, queued));
        }
        Ok(std::mem::take(&mut round.reports).into_iter().flatten().collect())
    }

    async fn post(&mut self, round: &mut Round, (label, task): Order) -> Result<()> {
        let send = round.roster.post(Instant::now());
        let (flow, digest, request_id) = (self.flow.name.clone(), self.flow.digest.clone(), self.request.id.clone());
        let job = Job { flow, digest, request_id, label, now: self.request.now, task };
        self.coordinator.ledger.post(self.attempt, round.first + send.job as u32, &job).await?;
        self.send(round, send).await;
        Ok(())
    }

    async fn send(&self, round: &Round, send: Send) {
        if send.is_redelivery {
            metrics::job_sent_again(&self.flow.name);
        }
        let message = proto::Job {
            ledger_id: self.coordinator.ledger.id().to_owned(),
            attempt: self.attempt.to_string(),
            job: (round.first + send.job as u32) as i32,
            delivery: send.delivery as i32,
        };
        let headers = telemetry::traceparent(&Span::current()).map(|parent| ("traceparent".to_owned(), parent));
        let envelope = Envelope {
            key: None,
            payload: message.encode(),
            headers: headers.into_iter().collect(),
            lane: Some(send.lane),
        };
        // A job that no worker starts is sent again.
        if let Ok(Err(error)) = timeout(PUBLISH_TIMEOUT, self.coordinator.queue.publish(Topic::Jobs, envelope)).await {
            tracing::warn!(%error, "a job was not sent, and will be sent again");
        }
    }

    /// A message is only a hint. No report is taken from anywhere but the ledger.
    async fn hear(&mut self, round: &mut Round, Word { message, lane }: Word) -> Result<()> {
        let key = JobKey { attempt: self.attempt, job: message.job as u32, delivery: message.delivery as u32 };
        let Some(job) = round.index(key) else { return Ok(()) };
        if let (JobState::Running | JobState::Ended, Some(lane)) = (message.state, lane) {
            round.roster.taken_in(job, key.delivery, lane);
        }
        match (message.state, message.error) {
            (JobState::Running, _) => round.roster.heard(job, key.delivery, Instant::now()),
            (JobState::Ended, _) => self.collect(round, key).await?,
            (JobState::HandedBack, None) => round.roster.handed_back(job, key.delivery, Instant::now()),
            (JobState::HandedBack, Some(cause)) => {
                let failed = round.roster.failed(job, key.delivery, Error::transient(cause), Instant::now());
                failed.map_err(|error| self.fail(round, job, error))?;
            }
            (JobState::Refused, reason) => {
                if round.roster.refused(job, key.delivery) {
                    return Err(self.fail(round, job, Error::permanent(reason.unwrap_or_default())));
                }
            }
        }
        Ok(())
    }

    async fn poll(&mut self, round: &mut Round) -> Result<()> {
        let ledger = &self.coordinator.ledger;
        if ledger.decision(self.attempt).await?.is_some() || !ledger.is_current(self.attempt).await? {
            return Err(Error::outdated("the attempt was cancelled, or another process took it over"));
        }
        for sighting in ledger.sightings(self.attempt).await? {
            match sighting {
                Sighting::Ended(key) => self.collect(round, key).await?,
                Sighting::Claimed(key) => {
                    round.index(key).inspect(|job| round.roster.claimed(*job, key.delivery, Instant::now()));
                }
            }
        }
        Ok(())
    }

    /// The first report of a job counts, from whichever delivery.
    async fn collect(&mut self, round: &mut Round, key: JobKey) -> Result<()> {
        let Some(job) = round.index(key).filter(|job| round.reports[*job].is_none()) else { return Ok(()) };
        let Some(ended) = self.coordinator.ledger.ended(key).await? else { return Ok(()) };
        let slice = &mut self.slices[key.job as usize];
        slice.worker = Some(ended.worker);
        match ended.result {
            Ok(report) => {
                (slice.state, slice.rows) = (SliceState::Done, report.rows_read);
                let change = &report.change;
                self.written
                    .extend(change.adds.iter().chain(&change.change_data).filter_map(|file| file.location().ok()));
                self.written.extend(change.marked.first().and_then(|file| file.deletion_vector_location()));
                round.roster.done(job);
                round.permits[job] = None;
                round.reports[job] = Some(report);
                Ok(())
            }
            Err(error) => round
                .roster
                .failed(job, key.delivery, error, Instant::now())
                .map_err(|error| self.fail(round, job, error)),
        }
    }

    fn fail(&mut self, round: &Round, job: usize, error: Error) -> Error {
        let slice = &mut self.slices[round.first as usize + job];
        (slice.state, slice.error) = (SliceState::Failed, Some(error.to_string()));
        error
    }
}

impl Round {
    /// `None` for a job of another round, or one that was never posted.
    fn index(&self, key: JobKey) -> Option<usize> {
        key.job.checked_sub(self.first).map(|index| index as usize).filter(|index| *index < self.permits.len())
    }
}
