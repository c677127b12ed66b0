//! Deletes the files that no version needs: those of abandoned attempts, and those replaced long ago.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use object_store::ObjectMeta;
use reglaze_flow::{Error, Flow, Period, Result};
use reglaze_ledger::Turn;
use reglaze_plan::{AttemptId, Decision, ambient};
use reglaze_store::{Path, Store};

use crate::Coordinator;
use crate::load::Progress;
use crate::target::Target;
use crate::turn::Settlement;

/// A probe for conditional puts takes moments, and would come to the wrong end if its object were deleted meanwhile.
const PROBE_LIFE: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Swept {
    pub files: usize,
    pub bytes: u64,
}

impl Swept {
    fn of(objects: &[ObjectMeta]) -> Self {
        Self { files: objects.len(), bytes: objects.iter().map(|object| object.size).sum() }
    }
}

impl Coordinator {
    /// Deletes the files of this ledger's attempts that have ended and that no version names. No age is involved: an
    /// attempt's files go only once it is settled, and a settled attempt never commits.
    pub async fn cleanup(&self, flow: &Arc<Flow>) -> Result<Swept> {
        let swept = async {
            let target = Target::open(self.access.as_ref(), flow).await?;
            let owner = self.owner(&target);
            if let Some(lease) = self.ledger.try_lease(owner).await? {
                let settled = self.settle_latest(&target, "").await;
                lease.release().await;
                settled?;
            }
            // In this order: whatever a settled attempt committed is in the log by the time that it is read.
            let Some(latest) = self.ledger.latest(owner).await? else { return Ok(Swept::default()) };
            let named = match target.folder {
                Some(_) => None,
                None => Some(target.table.named_paths_with(Progress::object_of).await?),
            };
            let is_over = |path: &Path| {
                let attempt = AttemptId::of_file(path).or_else(|| owner.attempt_of_progress(Progress::id_of(path)?));
                attempt.is_some_and(|attempt| latest.has_settled(attempt))
            };
            // A folder has no log. Its files are those that have left `_reglaze`.
            let is_unused = |path: &Path| {
                named.as_ref().map_or(path.as_ref().starts_with("_reglaze/"), |named| !named.contains_key(path))
            };
            let probed_before = ambient::now() - PROBE_LIFE;
            let mut objects = target.store().list(&Path::default()).await?;
            objects.retain(|ObjectMeta { location, last_modified, .. }| {
                is_over(location) && is_unused(location) || Store::is_probe(location) && *last_modified < probed_before
            });
            let mut swept = Swept::of(&objects);
            target.store().delete(objects.into_iter().map(|object| object.location).collect()).await?;
            swept.files += target.store().delete_partial(&is_over).await?;
            Ok::<_, Error>(swept)
        };
        swept.await.map_err(|error| error.within(&flow.name))
    }

    /// Forgets the requests that ended longer ago than `state_retain`. Returns how many.
    pub async fn prune_ledger(&self) -> Result<usize> {
        self.ledger.prune(ago(self.settings.state_retain)).await
    }

    /// The files to delete are the decision of a turn. So an `undo` that follows finds them gone, and cannot put back
    /// one that this process, after a pause, would go on to delete.
    pub(super) async fn delete_expired(&self, flow: &Flow) -> Result<Swept> {
        let target = Target::open(self.access.as_ref(), flow).await?;
        if target.folder.is_some() {
            return Ok(Swept::default());
        }
        let retain = self.longest_retain(flow, &target).await;
        let hold = self.hold(&target).await?;
        let attempt = self.next_turn(&target, &Turn { request_id: String::new(), part: 0 }).await?;
        let expired = expired(&target, ago(retain)).await;
        let paths = expired.iter().flatten().map(|object| object.location.to_string()).collect();
        let settlement = self.settle(&target, attempt, Decision::Expire(paths)).await?;
        hold.release().await;
        match settlement {
            Settlement::Superseded => Err(Error::outdated("another process took the table over; run maintain again")),
            _ => Ok(Swept::of(&expired?)),
        }
    }

    /// Of the flows that write to the table.
    async fn longest_retain(&self, flow: &Flow, target: &Target) -> Period {
        let mut retain = flow.retain;
        for other in self.settings.flows.values() {
            if other.retain.roughly() > retain.roughly()
                && self.access.table(other).await.is_ok_and(|table| table.url() == target.store().url())
            {
                retain = other.retain;
            }
        }
        retain
    }
}

fn ago(period: Period) -> DateTime<Utc> {
    let length = TimeDelta::from_std(period.roughly()).ok();
    length.and_then(|length| ambient::now().checked_sub_signed(length)).unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// The objects that the table has not needed since `before`.
async fn expired(target: &Target, before: DateTime<Utc>) -> Result<Vec<ObjectMeta>> {
    let Some(snapshot) = target.snapshot().await? else { return Ok(Vec::new()) };
    snapshot.shape.check_writable()?;
    let mut objects = target.store().list(&Path::default()).await?;
    let named = target.table.named_paths_with(Progress::object_of).await?;
    objects.retain(|object| named.get(&object.location).is_some_and(|until| until.is_some_and(|at| at <= before)));
    Ok(objects)
}
