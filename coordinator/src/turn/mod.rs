//! One attempt at a time on a table, and what becomes of each.
//!
//! The lease only keeps processes from starting work that would be thrown away. Safety comes from the turns in the
//! ledger: an attempt starts only once the one before is decided and its decision is carried out, by whoever gets
//! there. So a request's window is applied at most once, and an older read never follows a newer one.

mod commit;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use reglaze_flow::{Context, Error, Result};
use reglaze_ledger::Turn;
use reglaze_plan::{AttemptId, Decision, Outcome, Owner, Status};
use reglaze_store::{Lease, Path};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::Coordinator;
use crate::target::Target;

/// Each attempt holds its table's list of files in memory.
const ATTEMPTS_AT_ONCE: usize = 64;

/// Within a process, the requests for one table wait in the order that they came.
pub(crate) struct Tables {
    lines: Mutex<HashMap<Owner, Arc<tokio::sync::Mutex<()>>>>,
    attempts: Arc<Semaphore>,
}

impl Default for Tables {
    fn default() -> Self {
        Self { lines: Mutex::default(), attempts: Arc::new(Semaphore::new(ATTEMPTS_AT_ONCE)) }
    }
}

/// A table that no other live process is working on.
pub(crate) struct Hold {
    lease: Lease,
    _line: OwnedMutexGuard<()>,
    _attempt: OwnedSemaphorePermit,
}

impl Hold {
    pub(crate) async fn release(self) {
        self.lease.release().await;
    }
}

pub(crate) enum Settlement {
    Ended(Box<Outcome>),
    /// The attempt will never commit: it was aborted, or another writer's commit conflicts with it.
    Void,
    /// Another process settled it. Whether it committed is in the request's outcomes.
    Superseded,
}

impl Coordinator {
    pub(crate) fn owner(&self, target: &Target) -> Owner {
        Owner::new(self.ledger.id(), target.store())
    }

    pub(crate) async fn hold(&self, target: &Target) -> Result<Hold> {
        let owner = self.owner(target);
        let line = self.tables.lines.lock().unwrap_or_else(PoisonError::into_inner).entry(owner).or_default().clone();
        let _line = line.lock_owned().await;
        let _attempt = self.tables.attempts.clone().acquire_owned().await.or_permanent("waiting for a turn")?;
        Ok(Hold { lease: self.ledger.lease(owner).await?, _line, _attempt })
    }

    /// Settles whatever attempt came before, and starts a new one.
    pub(crate) async fn next_turn(&self, target: &Target, turn: &Turn) -> Result<AttemptId> {
        let previous = self.settle_latest(target, &turn.request_id).await?;
        let taken = self.ledger.take_turn(self.owner(target), previous, turn).await?;
        taken.ok_or_else(|| Error::outdated(format!("another run took the turn on {}", target.store())))
    }

    /// Aborts the table's latest attempt, or finishes it if it is decided. Returns that attempt.
    pub(crate) async fn settle_latest(&self, target: &Target, for_request: &str) -> Result<Option<AttemptId>> {
        let Some(latest) = self.ledger.latest(self.owner(target)).await? else { return Ok(None) };
        if !latest.settled {
            self.settle(target, latest.attempt, self.takeover(latest.attempt, for_request).await?).await?;
        }
        Ok(Some(latest.attempt))
    }

    /// What to propose for an attempt whose process seems to be gone. No coordinator carries on what `run` began, so
    /// that must fail. The failure is the attempt's decision: were it recorded afterwards, a process that was only
    /// paused could make another attempt in between, and commit.
    async fn takeover(&self, attempt: AttemptId, for_request: &str) -> Result<Decision> {
        if let Some(turn) = self.ledger.turn(attempt).await?.filter(|turn| turn.request_id != for_request)
            && let Some(request) = self.ledger.request(&turn.request_id).await?.filter(|request| !request.resumable)
        {
            let error = Error::transient("the process ended or stalled before the commit; the table is as it was");
            return Ok(Decision::End(Box::new(Outcome::new(&request, turn.part, Status::Failed).failed(error))));
        }
        Ok(Decision::Abort)
    }

    /// Decides the attempt, unless it is decided, and carries out the decision that counts. Any number of processes may
    /// do this at once, or be cut off in the middle of it.
    pub(crate) async fn settle(&self, target: &Target, attempt: AttemptId, proposal: Decision) -> Result<Settlement> {
        // Only the attempt's own process proposes these.
        let is_takeover = !matches!(proposal, Decision::Commit(_) | Decision::Expire(_));
        let decision = self.ledger.decide(attempt, proposal).await?;
        if !self.ledger.is_current(attempt).await? {
            return Ok(Settlement::Superseded);
        }
        let outcome = match decision {
            Decision::Commit(decided) => commit::carry_out(target, *decided, is_takeover).await?,
            Decision::End(outcome) => Some(*outcome),
            Decision::Expire(paths) => {
                match target.store().delete(paths.iter().filter_map(|path| Path::parse(path).ok()).collect()).await {
                    // Files that may not be deleted must not keep the table from being loaded.
                    Err(error) if is_takeover && !error.may_pass() => tracing::warn!(%error, "expired files are left"),
                    deleted => deleted?,
                }
                None
            }
            Decision::Abort => None,
        };
        let settlement = match outcome {
            Some(outcome) => Settlement::Ended(Box::new(self.ledger.record(outcome).await?)),
            None => Settlement::Void,
        };
        // The decision is carried out, so nothing below may fail the run. The next turn and `cleanup` see to what is left.
        let tidied = async {
            self.ledger.mark_settled(attempt).await?;
            target.store().delete_below(&Path::from(format!("{}/{attempt}", reglaze_plan::SCRATCH))).await
        };
        if let Err(error) = tidied.await {
            tracing::warn!(%error, "the attempt's records are left for the next run");
        }
        Ok(settlement)
    }
}
