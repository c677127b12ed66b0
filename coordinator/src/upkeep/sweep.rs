//! Deletes the files that no version needs: those of abandoned attempts, and those replaced long ago.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use reglaze_flow::{Flow, Period, Result};
use reglaze_ledger::Turn;
use reglaze_plan::{AttemptId, Decision};
use reglaze_store::{Path, Store};

use crate::Coordinator;
use crate::load::Progress;
use crate::target::Target;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Swept {
    pub files: usize,
    pub bytes: u64,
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
                None => Some(target.table.named_paths().await?),
            };
            let is_over = |path: &Path| AttemptId::of_file(path).is_some_and(|attempt| latest.has_settled(attempt));
            // A folder has no log. Its files are those that have left `_reglaze`.
            let is_unused = |path: &Path| {
                named.as_ref().map_or(path.as_ref().starts_with("_reglaze/"), |named| !named.contains_key(path))
            };
            let objects = target.store().list(&Path::default()).await?;
            let mut swept =
                delete(target.store(), objects, |object| is_over(&object.location) && is_unused(&object.location))
                    .await?;
            swept.files += target.store().delete_partial(&is_over).await?;
            Ok::<_, reglaze_flow::Error>(swept)
        };
        swept.await.map_err(|error| error.within(&flow.name))
    }

    /// Forgets the requests that ended longer ago than `state_retain`. Returns how many.
    pub async fn prune_ledger(&self) -> Result<usize> {
        self.ledger.prune(ago(self.settings.state_retain)).await
    }

    /// Takes a turn, so that no `undo` puts a file back as it is being deleted.
    pub(super) async fn delete_expired(&self, flow: &Flow) -> Result<Swept> {
        let target = Target::open(self.access.as_ref(), flow).await?;
        if target.folder.is_some() {
            return Ok(Swept::default());
        }
        let hold = self.hold(&target).await?;
        let attempt = self.next_turn(&target, &Turn { request_id: String::new(), part: 0 }).await?;
        let swept = expire(&target, flow, ago(flow.retain)).await;
        self.settle(&target, attempt, Decision::Abort).await?;
        hold.release().await;
        swept
    }
}

fn ago(period: Period) -> DateTime<Utc> {
    let length = chrono::TimeDelta::from_std(period.roughly()).ok();
    length.and_then(|length| Utc::now().checked_sub_signed(length)).unwrap_or(DateTime::<Utc>::MIN_UTC)
}

async fn expire(target: &Target, flow: &Flow, before: DateTime<Utc>) -> Result<Swept> {
    // Listed first, so that nothing written from here on can be taken for old.
    let objects = target.store().list(&Path::default()).await?;
    let Some(snapshot) = target.snapshot().await? else { return Ok(Swept::default()) };
    snapshot.shape.check_writable()?;
    let named = target.table.named_paths().await?;

    // A progress object was replaced when the next was committed. The current one may be older, after an `undo`.
    let progress = Progress { flow, table: target.store() };
    let (folder, current) = (progress.folder(), progress.path(progress.id_in(&snapshot).await?));
    let is_progress = |object: &ObjectMeta| object.location.prefix_matches(&folder);
    let current_since = objects.iter().find(|object| object.location == current).map(|object| object.last_modified);
    let written = objects.iter().filter(|object| is_progress(object)).map(|object| object.last_modified);
    let replaced_by = written.filter(|at| *at <= before && Some(*at) <= current_since).max();
    delete(target.store(), objects, |object| match named.get(&object.location) {
        Some(unneeded_since) => unneeded_since.is_some_and(|at| at <= before),
        None => is_progress(object) && object.location != current && Some(object.last_modified) < replaced_by,
    })
    .await
}

async fn delete(store: &Store, mut objects: Vec<ObjectMeta>, goes: impl Fn(&ObjectMeta) -> bool) -> Result<Swept> {
    objects.retain(goes);
    let swept = Swept { files: objects.len(), bytes: objects.iter().map(|object| object.size).sum() };
    store.delete(objects.into_iter().map(|object| object.location).collect()).await?;
    Ok(swept)
}
