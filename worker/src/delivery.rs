//! One job message, from its claim to its recorded result.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use reglaze_flow::{Context, Error, Result};
use reglaze_ledger::{Ended, JobKey};
use reglaze_plan::{Job, Report};
use reglaze_proto::{self as proto, JobState, Message};
use reglaze_queue::{Delivery, Envelope, Topic};
use reglaze_telemetry::{self as telemetry, metrics};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field};

use crate::Worker;
use crate::shop::Shop;

/// Several of these pass before the coordinator gives a silent job to another worker.
const HEARTBEAT: Duration = Duration::from_secs(1);

impl Worker {
    pub(crate) async fn take(&self, delivery: Delivery, hand_back: CancellationToken) {
        // The coordinator sends a job again when it hears nothing, so no failure here needs the message kept.
        if let Err(error) = self.take_message(&delivery.envelope, hand_back).await {
            tracing::warn!(%error, "a job was not run");
        }
        delivery.receipt.acknowledge();
    }

    async fn take_message(&self, envelope: &Envelope, hand_back: CancellationToken) -> Result<()> {
        let message = proto::Job::decode(&envelope.payload).or_permanent("reading a job message")?;
        let key =
            JobKey { attempt: message.attempt.parse()?, job: message.job as u32, delivery: message.delivery as u32 };
        if message.ledger_id != self.ledger.id() {
            let error = Error::permanent(format!(
                "the worker {} has another ledger ({}) than the coordinator; give them the same state_url",
                self.name,
                self.ledger.store()
            ));
            self.say(key, JobState::Refused, 0, Some(&error)).await;
            return Err(error);
        }
        let Some(job) = self.ledger.job(key.attempt, key.job).await? else { return Ok(()) };
        if !self.ledger.claim(key, &self.name).await? {
            return Ok(());
        }
        let span = tracing::info_span!(
            "job",
            otel.name = format!("{} job", job.task.kind()),
            flow = job.flow,
            request_id = job.request_id,
            slice = job.label,
            job = key.job,
            delivery = key.delivery,
            worker = self.name,
            rows_read = field::Empty,
            rows_written = field::Empty,
            bytes_written = field::Empty,
        );
        telemetry::join(&span, envelope.header("traceparent"));
        self.run_claimed(key, job, hand_back).instrument(span).await
    }

    async fn run_claimed(&self, key: JobKey, job: Job, hand_back: CancellationToken) -> Result<()> {
        let (flow, kind, began) = (job.flow.clone(), job.task.kind(), Instant::now());
        let (rows, stop) = (Arc::new(AtomicU64::new(0)), hand_back.child_token());
        metrics::jobs_running(1);
        let result = tokio::select! {
            biased;
            result = self.execute(key, job, rows.clone(), stop.clone()) => result,
            never = self.beat(key, &rows, &stop) => match never {},
        };
        metrics::jobs_running(-1);
        let Some(result) = result.transpose() else {
            tracing::info!("the job was stopped");
            self.say(key, JobState::HandedBack, 0, None).await;
            return Ok(());
        };
        let bytes = result.as_ref().map_or(0, |report| report.change.bytes_written());
        metrics::job_ended(&flow, kind, result.is_ok(), bytes, began.elapsed());
        let span = Span::current();
        match &result {
            Ok(report) => {
                span.record("rows_read", report.rows_read as i64);
                span.record("rows_written", report.change.rows_written as i64);
                span.record("bytes_written", bytes as i64);
                tracing::info!(seconds = began.elapsed().as_secs_f64(), "the job is done");
            }
            Err(error) => {
                telemetry::record_error(&span, error);
                tracing::warn!(%error, "the job failed");
            }
        }
        let ended = Ended { worker: self.name.clone(), result };
        match self.ledger.end(key, &ended).await {
            Ok(()) => self.say(key, JobState::Ended, rows.load(Ordering::Relaxed), None).await,
            // With a full disk, say, the message is the only way left to tell why.
            Err(error) => self.say(key, JobState::Refused, 0, Some(&ended.result.err().unwrap_or(error))).await,
        }
        Ok(())
    }

    /// `None` if the job was stopped.
    async fn execute(
        &self,
        key: JobKey,
        job: Job,
        rows: Arc<AtomicU64>,
        stop: CancellationToken,
    ) -> Result<Option<Report>> {
        let shop = Shop::open(self, key, &job, rows).await?;
        let work = async move {
            let result = stop.run_until_cancelled(shop.run(job.task)).await.transpose();
            if !matches!(result, Ok(Some(_))) {
                shop.sweep().await;
            }
            result
        };
        // A job computes for seconds at a time. On a thread of its own it delays no heartbeat and no other job's I/O.
        let (work, runtime) = (work.in_current_span(), Handle::current());
        if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
            return Box::pin(work).await;
        }
        tokio::task::spawn_blocking(move || runtime.block_on(work)).await.or_permanent("running the job")?
    }

    /// Tells the coordinator that the job is alive, and stops the job once its attempt is over.
    async fn beat(&self, key: JobKey, rows: &AtomicU64, stop: &CancellationToken) -> std::convert::Infallible {
        loop {
            self.say(key, JobState::Running, rows.load(Ordering::Relaxed), None).await;
            sleep(HEARTBEAT).await;
            if let Ok(Ok(false)) = timeout(HEARTBEAT, self.ledger.is_current(key.attempt)).await {
                stop.cancel();
            }
        }
    }

    async fn say(&self, key: JobKey, state: JobState, rows: u64, error: Option<&Error>) {
        let message = proto::JobResult {
            attempt: key.attempt.to_string(),
            job: key.job as i32,
            delivery: key.delivery as i32,
            worker: self.name.clone(),
            state,
            rows: rows as i64,
            error: error.map(Error::to_string),
        };
        let envelope = Envelope { payload: message.encode(), ..Envelope::default() };
        // The coordinator also polls the ledger, so a lost message costs only time.
        if let Ok(Err(error)) = timeout(3 * HEARTBEAT, self.queue.publish(Topic::Results, envelope)).await {
            tracing::debug!(%error, "a result message was not sent");
        }
    }
}
