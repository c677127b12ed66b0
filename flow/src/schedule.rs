//! Cron schedules in a flow's time zone.

use chrono::{DateTime, Utc};

/// Displays as it was written.
#[derive(Debug, Clone)]
pub struct Schedule {}

impl Schedule {
    /// The first tick after `instant`.
    pub fn next_after(&self, _instant: DateTime<Utc>) -> Option<DateTime<Utc>> {
        todo!()
    }

    /// The last tick at or before `instant`.
    pub fn latest_at(&self, _instant: DateTime<Utc>) -> Option<DateTime<Utc>> {
        todo!()
    }
}
