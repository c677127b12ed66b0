//! Puts a decided commit into the log exactly once, or finds that it cannot be.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use reglaze_flow::{Error, Fault, Result};
use reglaze_lake::{Commit, Table};
use reglaze_plan::{Decided, Outcome, ambient};
use reglaze_store::{Created, Path};
use tracing::Instrument;

use crate::target::Target;

const LOOKS_AT_ONCE: usize = 16;

/// What another commit, at a version that ours wanted, means for ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// It is ours: from a put whose reply was lost, or from another process that carried out the same decision.
    Mine,
    Conflicting,
    /// The table ends as if ours had been planned after it.
    Harmless,
}

/// The outcome, or `None` after a conflict. Everyone who carries out one decision reads the same log with the same
/// pure [`judge`], so all come to the same end.
pub(super) async fn carry_out(target: &Target, decided: Decided, is_takeover: bool) -> Result<Option<Outcome>> {
    let span = tracing::info_span!(
        "commit",
        files_added = decided.commit.adds.len() as i64,
        files_removed = decided.commit.removes.len() as i64,
        version = tracing::field::Empty,
    );
    let version = match &target.folder {
        Some(folder) => {
            folder.finish_interrupted().await?;
            match folder.apply(&decided.commit).instrument(span).await {
                Err(error) if error.fault() == Fault::Outdated => return Ok(None),
                applied => applied.map(|()| None)?,
            }
        }
        None => {
            let Some(version) = append_to_log(&target.table, &decided, is_takeover).instrument(span.clone()).await?
            else {
                return Ok(None);
            };
            span.record("version", version as i64);
            if let Err(error) = target.table.checkpoint_if_due(version, &decided.shape).await {
                tracing::warn!(%error, "the commit stands, but its checkpoint was not written");
            }
            Some(version)
        }
    };
    Ok(Some(Outcome { version, ended_at: ambient::now(), ..decided.outcome }))
}

async fn append_to_log(table: &Table, decided: &Decided, is_takeover: bool) -> Result<Option<u64>> {
    let mut version = decided.base.map_or(0, |base| base + 1);
    let mut may_write = true;
    if is_takeover {
        // A decision may be found long after it was made, when the table has been deleted, or another tool has taken
        // the new files for litter. The log still tells whether it was carried out before that.
        may_write = has_its_files(table, &decided.commit).await?;
        if !follows_the_log(&table.versions().await?, version) {
            return Ok(None);
        }
    }
    loop {
        if may_write && table.try_commit(version, &decided.commit).await? == Created::Yes {
            return Ok(Some(version));
        }
        match table.commit_at(version).await?.map(|theirs| judge(decided, &theirs)) {
            Some(Verdict::Mine) => return Ok(Some(version)),
            Some(Verdict::Conflicting) => return Ok(None),
            Some(Verdict::Harmless) => version += 1,
            None if may_write => {
                return Err(Error::transient(format!("version {version} is taken, but cannot be read")));
            }
            None => return Ok(None),
        }
    }
}

async fn has_its_files(table: &Table, commit: &Commit) -> Result<bool> {
    let files = commit.adds.iter().chain(&commit.changes);
    let paths: Vec<Path> =
        files.flat_map(|file| [file.location().ok(), file.deletion_vector_location()]).flatten().collect();
    let is_present = |path| async move {
        match table.store().objects().head(&path).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(table.store().explain(format_args!("looking for {path}"), error)),
        }
    };
    stream::iter(paths).map(is_present).buffered(LOOKS_AT_ONCE).try_all(std::future::ready).await
}

/// False if the version has expired from the log, or the table is gone: a create would succeed where no reader looks.
fn follows_the_log(versions: &[u64], version: u64) -> bool {
    versions.contains(&version) || versions.last().copied() == version.checked_sub(1)
}

fn judge(ours: &Decided, theirs: &Commit) -> Verdict {
    // The note names the attempt. It is compared unread, since a later release may have made the decision.
    if theirs.note.is_some() && theirs.note == ours.commit.note {
        return Verdict::Mine;
    }
    // Writers differ in what they escape.
    let unescaped = |path: &String| Path::from_url_path(path).map_or_else(|_| path.clone(), String::from);
    let removed: BTreeSet<String> = theirs.removes.iter().map(|file| unescaped(&file.path)).collect();
    let conflicts = ours.base.is_none()
        || theirs.reshapes
        // Their rows were written for columns that we would take away.
        || ours.commit.shape.is_some() && !theirs.adds.is_empty()
        || theirs.transactions.keys().any(|id| ours.commit.transactions.contains_key(id))
        || !removed.is_empty() && ours.relied_on.iter().any(|path| removed.contains(&unescaped(path)))
        // A compaction can move rows that we relied on only by removing their files, which is caught above.
        || theirs.data_change && theirs.adds.iter().any(|file| ours.footprint.may_touch(&ours.shape, file));
    if conflicts { Verdict::Conflicting } else { Verdict::Harmless }
}

#[cfg(test)]
mod tests;
