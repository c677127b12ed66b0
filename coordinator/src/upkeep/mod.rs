//! What is done to a table beside loading it.

mod compact;
mod history;
mod sweep;
mod undo;
mod verify;

use std::sync::Arc;

use reglaze_flow::{Flow, Result};
use reglaze_plan::Outcome;
use reglaze_proto::Request;

pub use self::history::{HistoryEntry, history};
pub use self::sweep::Swept;
pub use self::verify::{Difference, Verification};
use crate::drive::Purpose;
use crate::{Coordinator, Sender, accept, new_request_id};

#[derive(Debug, Clone)]
pub struct Maintained {
    /// The files of abandoned runs.
    pub abandoned: Swept,
    pub compaction: Outcome,
    /// The files that were replaced longer ago than `retain`.
    pub expired: Swept,
}

/// Whether the request with this id is a compaction or an undo, which says nothing of how the flow's loads go.
pub fn is_chore(request_id: &str) -> bool {
    request_id
        .split_once('-')
        .is_some_and(|(name, id)| ["compact", "undo"].contains(&name) && id.parse::<uuid::Uuid>().is_ok())
}

impl Coordinator {
    /// `cleanup`, then compacts small files and deletes those replaced longer ago than the flow's `retain`.
    pub async fn maintain(&self, flow: &Arc<Flow>) -> Result<Maintained> {
        let abandoned = self.cleanup(flow).await?;
        let compaction = self.run_chore(&flow.name, "compact", Purpose::Compact).await?;
        let expired = self.delete_expired(flow).await.map_err(|error| error.within(&flow.name))?;
        Ok(Maintained { abandoned, compaction, expired })
    }

    /// Runs something other than a load as a request of its own, so that it takes its turn and shows in `status`.
    async fn run_chore(&self, flow: &str, name: &str, purpose: Purpose<'_>) -> Result<Outcome> {
        let request_id = Some(format!("{name}-{}", new_request_id()));
        let request = Request { request_id, flow: flow.to_owned(), ..Request::default() };
        let request = self.ledger.accept(accept(&self.settings, &request, Sender::default())).await?;
        self.run_window(&request, 0, purpose).await
    }
}
