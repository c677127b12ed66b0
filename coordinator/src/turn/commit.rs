//! Puts a decided commit into the log exactly once, or finds that it cannot be.

use chrono::Utc;
use reglaze_flow::{Error, Fault, Result};
use reglaze_lake::Commit;
use reglaze_plan::{Decided, Note, Outcome};
use reglaze_store::Created;
use tracing::Instrument;

use crate::target::Target;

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
            let Some(version) = append_to_log(target, &decided, is_takeover).instrument(span.clone()).await? else {
                return Ok(None);
            };
            span.record("version", version as i64);
            if let Err(error) = target.table.checkpoint_if_due(version, &decided.shape).await {
                tracing::warn!(%error, "the commit stands, but its checkpoint was not written");
            }
            Some(version)
        }
    };
    Ok(Some(Outcome { version, ended_at: Utc::now(), ..decided.outcome }))
}

async fn append_to_log(target: &Target, decided: &Decided, is_takeover: bool) -> Result<Option<u64>> {
    let mut version = decided.base.map_or(0, |base| base + 1);
    if is_takeover && !follows_the_log(&target.table.versions().await?, version) {
        return Ok(None);
    }
    loop {
        if target.table.try_commit(version, &decided.commit).await? == Created::Yes {
            return Ok(Some(version));
        }
        let theirs = target.table.commit_at(version).await?;
        let theirs =
            theirs.ok_or_else(|| Error::transient(format!("version {version} is taken, but cannot be read")))?;
        match judge(decided, &theirs) {
            Verdict::Mine => return Ok(Some(version)),
            Verdict::Conflicting => return Ok(None),
            Verdict::Harmless => version += 1,
        }
    }
}

/// A decision may be found long after it was made. By then its version may have expired from the log, or the table may
/// have been deleted, and a create would succeed where no reader looks.
fn follows_the_log(versions: &[u64], version: u64) -> bool {
    versions.contains(&version) || versions.last().copied() == version.checked_sub(1)
}

fn judge(ours: &Decided, theirs: &Commit) -> Verdict {
    let attempt = |commit| Note::of(commit).map(|note| note.attempt);
    if attempt(theirs).is_some() && attempt(theirs) == attempt(&ours.commit) {
        return Verdict::Mine;
    }
    let conflicts = ours.base.is_none()
        || theirs.reshapes
        // Their rows were written for columns that we would take away.
        || ours.commit.shape.is_some() && !theirs.adds.is_empty()
        || theirs.transactions.keys().any(|id| ours.commit.transactions.contains_key(id))
        || theirs.removes.iter().any(|file| ours.relied_on.contains(&file.path))
        // A compaction can move rows that we relied on only by removing their files, which is caught above.
        || theirs.data_change && theirs.adds.iter().any(|file| ours.footprint.may_touch(&ours.shape, file));
    if conflicts { Verdict::Conflicting } else { Verdict::Harmless }
}

#[cfg(test)]
mod tests;
