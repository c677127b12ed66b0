//! The coordinator as a service: takes requests from Kafka, from the schedules, and from coordinators that died.
//!
//! The coordinator to which Kafka gives the requests leads, and the others stand by. That keeps `max_connections` over
//! the fleet, and each event and count single. It is not what keeps a commit single: two may work on one request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reglaze_flow::Result;
use reglaze_ledger::Mark;
use reglaze_plan::{Accepted, Outcome};
use reglaze_proto::{Event, Message, Request};
use reglaze_queue::{Delivery, Envelope, Subscription, Topic};
use reglaze_telemetry::metrics;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use xxhash_rust::xxh3::xxh3_128;

use crate::crew::backoff;
use crate::{Coordinator, Sender, accept};

/// How often the ledger is asked for requests that are open.
const ADOPTION_POLL: Duration = Duration::from_secs(2);
/// How long the requests in hand may go on after a stop, before they are left to the next coordinator.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Service {
    pub(crate) coordinator: Arc<Coordinator>,
    /// The flow of each request in hand, by id.
    in_hand: Mutex<BTreeMap<String, String>>,
    leads: watch::Receiver<bool>,
    tasks: TaskTracker,
    abandon: CancellationToken,
}

impl Coordinator {
    /// Serves a subscription to [`Topic::Requests`] until `stop`. Any number of coordinators may serve at once.
    pub async fn serve(self: Arc<Self>, mut requests: Box<dyn Subscription>, stop: CancellationToken) -> Result<()> {
        let (in_hand, tasks, abandon) = (Mutex::default(), TaskTracker::new(), CancellationToken::new());
        let service = Arc::new(Service { coordinator: self, in_hand, leads: requests.leads(), tasks, abandon });
        let ended = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            ended = service.take_requests(requests.as_mut()) => ended,
            () = service.adopt_open_requests() => Ok(()),
            () = service.follow_schedules() => Ok(()),
            () = service.report_freshness() => Ok(()),
        };
        requests.close().await;
        service.tasks.close();
        if timeout(GRACE, service.tasks.wait()).await.is_err() {
            service.abandon.cancel();
            service.tasks.wait().await;
        }
        ended
    }
}

impl Service {
    pub(crate) fn in_hand(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.in_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn until_leading(&self) {
        if self.leads.clone().wait_for(|leads| *leads).await.is_err() {
            std::future::pending().await
        }
    }

    async fn take_requests(self: &Arc<Self>, requests: &mut dyn Subscription) -> Result<()> {
        loop {
            let delivery = requests.next().await?;
            // A message is acknowledged only once the ledger or the dead-letter topic has it.
            let mut failures = 0;
            while let Err(error) = self.take_request(&delivery).await {
                failures += 1;
                tracing::warn!(%error, "a request was not recorded, and will be");
                sleep(backoff(failures)).await;
            }
            delivery.receipt.acknowledge();
        }
    }

    async fn take_request(self: &Arc<Self>, Delivery { envelope, origin, .. }: &Delivery) -> Result<()> {
        match Request::decode(&envelope.payload) {
            Ok(mut request) => {
                // A message with no id of its own still runs once when Kafka delivers it again.
                request.request_id.get_or_insert_with(|| format!("kafka-{:032x}", xxh3_128(origin.as_bytes())));
                self.open(&request, envelope.header("traceparent").map(str::to_owned)).await
            }
            Err(reason) => {
                let reason = reglaze_flow::scrub(&reason.to_string());
                tracing::warn!(reason, origin, "a request cannot be understood");
                let headers = vec![("error".to_owned(), reason), ("origin".to_owned(), origin.clone())];
                let letter = Envelope { headers, lane: None, ..envelope.clone() };
                match self.coordinator.queue.publish(Topic::DeadLetter, letter).await {
                    // With no right to that topic, one bad message would hold up every request after it.
                    Err(error) if !error.may_pass() => tracing::error!(%error, origin, "a dead letter is lost"),
                    published => published?,
                }
                metrics::request_dead_lettered();
                Ok(())
            }
        }
    }

    /// Records a request and takes it in hand. It waits for those in hand of the flows that it depends on.
    pub(crate) async fn open(self: &Arc<Self>, request: &Request, traceparent: Option<String>) -> Result<()> {
        let settings = &self.coordinator.settings;
        let mut accepted = accept(settings, request, Sender { over_kafka: true, traceparent, predicate: None });
        if let Some(flow) = settings.flows.get(&request.flow) {
            let in_hand = self.in_hand();
            accepted.after =
                in_hand.iter().filter(|(_, of)| flow.depends_on.contains(of)).map(|(id, _)| id.clone()).collect();
        }
        self.take_in_hand(self.coordinator.ledger.accept(accepted).await?);
        Ok(())
    }

    fn take_in_hand(self: &Arc<Self>, request: Accepted) {
        // One that `run` began under this id is not ours to carry on.
        if !request.resumable || self.in_hand().insert(request.id.clone(), request.flow.clone()).is_some() {
            return;
        }
        metrics::requests_open(self.in_hand().len());
        let service = self.clone();
        self.tasks.spawn(async move {
            service.abandon.run_until_cancelled(service.see_through(&request)).await;
            service.in_hand().remove(&request.id);
            metrics::requests_open(service.in_hand().len());
        });
    }

    async fn see_through(&self, request: &Accepted) {
        for failures in 1.. {
            match self.run_and_announce(request).await {
                Ok(()) => return,
                Err(error) => {
                    tracing::error!(%error, flow = request.flow, request_id = request.id, "the request stays open")
                }
            }
            sleep(backoff(failures)).await;
        }
    }

    /// The request leaves the index only after its events, so each is published at least once.
    async fn run_and_announce(&self, request: &Accepted) -> Result<()> {
        let (sender, mut outcomes) = mpsc::unbounded_channel();
        let running = self.coordinator.carry_on(request, move |outcome| drop(sender.send(event(request, outcome))));
        let announcing = async {
            while let Some(envelope) = outcomes.recv().await {
                self.coordinator.queue.publish(Topic::Events, envelope).await?;
            }
            Ok(())
        };
        let (ran, announced) = tokio::join!(running, announcing);
        ran.and(announced)?;
        self.coordinator.ledger.close(&request.id).await
    }

    async fn adopt_open_requests(self: &Arc<Self>) {
        loop {
            self.until_leading().await;
            let known: Vec<_> = self.in_hand().keys().cloned().collect();
            match self.coordinator.ledger.open_requests(&known).await {
                Ok(requests) => requests.into_iter().for_each(|request| self.take_in_hand(request)),
                Err(error) => tracing::warn!(%error, "the open requests were not listed"),
            }
            sleep(ADOPTION_POLL).await;
        }
    }

    /// From the ledger, so that the metric is right after a restart, and for runs that other processes made.
    async fn report_freshness(&self) {
        loop {
            for flow in self.coordinator.settings.flows.keys() {
                let success = self.coordinator.ledger.marked(flow, Mark::Success).await.unwrap_or_default();
                metrics::flow_known(flow, success.map(|at| at.timestamp()));
            }
            sleep(Duration::from_secs(60)).await;
        }
    }
}

fn event(request: &Accepted, outcome: &Outcome) -> Envelope {
    let (counts, (window_start, window_end)) = (outcome.counts, outcome.window.texts());
    let event = Event {
        request_id: outcome.request_id.clone(),
        flow: outcome.flow.clone(),
        status: outcome.status.to_string(),
        window_index: outcome.part as i32,
        window_count: request.parts.len() as i32,
        window_start,
        window_end,
        version: outcome.version.map(|version| version as i64),
        rows_read: counts.rows_read as i64,
        rows_written: counts.rows_written as i64,
        rows_deleted: counts.rows_deleted as i64,
        rows_stale: counts.rows_stale as i64,
        files_added: counts.files_added as i64,
        files_removed: counts.files_removed as i64,
        trace_id: outcome.trace_id.clone(),
        error: outcome.error.as_ref().map(|error| error.to_string().chars().take(16 << 10).collect()),
    };
    let headers = request.traceparent.iter().map(|parent| ("traceparent".to_owned(), parent.clone())).collect();
    Envelope { key: Some(event.request_id.clone().into_bytes()), payload: event.encode(), headers, lane: None }
}
