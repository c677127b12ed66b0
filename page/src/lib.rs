//! The coordinator's read-only status page.

use std::sync::Arc;

/// The page's routes, from `/`.
pub fn router(_settings: Arc<reglaze_flow::Settings>, _ledger: reglaze_ledger::Ledger, _access: Arc<dyn reglaze_plan::Access>) -> axum::Router {
    axum::Router::new()
}
