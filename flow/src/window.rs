//! Decides which range of the cursor a run replaces.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{Cursor, CursorKind, Period, Reach, Result};

/// `[start, end)` on the cursor. `None` is an open bound.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub start: Option<Cursor>,
    pub end: Option<Cursor>,
    /// Whether a row is in the window when all of its cursors are NULL.
    pub nulls: bool,
}

impl Window {
    pub const EVERYTHING: Self = Self { start: None, end: None, nulls: true };

    pub fn contains(&self, value: &Cursor) -> bool {
        self.start.as_ref().is_none_or(|start| start <= value) && self.end.as_ref().is_none_or(|end| value < end)
    }

    /// Cuts a backfill at calendar boundaries in `zone`, or at multiples of a count. `size` is `--batch-size` as typed.
    /// Both bounds must be set. Only the first window keeps `nulls`.
    pub fn split(&self, _size: &str, _zone: Tz) -> Result<Vec<Window>> {
        todo!()
    }
}

/// A flow's settings for its window.
#[derive(Debug, Clone, PartialEq)]
pub struct WindowRule {
    /// At least one, named as in the source.
    pub columns: Vec<String>,
    pub lookback: Lookback,
    pub lookahead: Option<Period>,
    /// As written. It is parsed once the cursor's type is known.
    pub cursor_start: Option<String>,
    pub include_nulls: bool,
    pub zone: Tz,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Lookback {
    FromGreatest(Option<Reach>),
    FromNow(Period, OnGap),
    ClosingDay(u8, OnGap),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnGap {
    #[default]
    Warn,
    Widen,
    Fail,
}

/// What a request says about the window.
#[derive(Debug, Clone, PartialEq)]
pub struct Asked {
    pub start: Option<String>,
    pub end: Option<String>,
    pub reload: bool,
    pub now: DateTime<Utc>,
}

/// What is known of the table and of earlier runs.
#[derive(Debug, Clone, PartialEq)]
pub struct Known {
    pub kind: CursorKind,
    /// The table's greatest finite cursor. Needed only if [`WindowRule::counts_from_table`].
    pub greatest: Option<Cursor>,
    /// The `now` of the last successful run whose start was not typed.
    pub previous_run: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Resolution {
    Window(Resolved),
    /// The start is at or after the end, and they were not both typed. The run is skipped with this warning.
    Backwards(Window, String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub window: Window,
    /// Such as `now minus lookback 7d` or `--start-cursor`.
    pub start_reason: String,
    pub end_reason: String,
    /// Both bounds were typed.
    pub typed: bool,
    /// The window does not depend on the table, so an empty read may delete it.
    pub fixed: bool,
    pub warnings: Vec<String>,
}

impl WindowRule {
    /// `flow` is the flow's name, for the command that a warning about a gap prints.
    pub fn resolve(&self, _flow: &str, _asked: &Asked, _known: &Known) -> Result<Resolution> {
        todo!()
    }

    /// Whether the start counts from the table's greatest cursor.
    pub fn counts_from_table(&self, _asked: &Asked) -> bool {
        todo!()
    }

    /// The likeliest kind of the cursor, judging by the bounds and settings alone. For a source that must be given
    /// its window before it shows its columns.
    pub fn guess_kind(&self, _asked: &Asked) -> CursorKind {
        todo!()
    }
}
