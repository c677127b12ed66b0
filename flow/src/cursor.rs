//! The values that a window is bounded by.

use std::fmt;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CursorKind {
    Date,
    Timestamp,
    /// A timestamp without a zone, read as being in the flow's `time_zone`.
    LocalTimestamp,
    /// Any integer type, or a decimal with no fraction.
    Integer,
    Text,
}

/// Only values of one kind are ever compared. Text is ordered by code point.
///
/// Serialises without loss, also through `serde_json::Value`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
    /// Microseconds since 1970-01-01T00:00:00 on the wall clock.
    LocalTimestamp(i64),
    Integer(i128),
    Text(String),
}

impl Cursor {
    /// What `infinity` and `-infinity` become: the last instant of year 9999 and the first of year 1.
    pub const LAST_DAY: i32 = 2_932_896;
    pub const FIRST_DAY: i32 = -719_162;
    pub const LAST_MICROS: i64 = 253_402_300_799_999_999;
    pub const FIRST_MICROS: i64 = -62_135_596_800_000_000;

    /// Reads a bound as a user types it.
    pub fn parse(_text: &str, _kind: CursorKind, _zone: Tz) -> Result<Self> {
        todo!()
    }

    pub fn kind(&self) -> CursorKind {
        match self {
            Self::Date(_) => CursorKind::Date,
            Self::Timestamp(_) => CursorKind::Timestamp,
            Self::LocalTimestamp(_) => CursorKind::LocalTimestamp,
            Self::Integer(_) => CursorKind::Integer,
            Self::Text(_) => CursorKind::Text,
        }
    }

    /// Whether this stands for an infinite date or timestamp, which never counts as the greatest.
    pub fn is_infinite(&self) -> bool {
        match *self {
            Self::Date(day) => day >= Self::LAST_DAY || day <= Self::FIRST_DAY,
            Self::Timestamp(at) | Self::LocalTimestamp(at) => at >= Self::LAST_MICROS || at <= Self::FIRST_MICROS,
            Self::Integer(_) | Self::Text(_) => false,
        }
    }

    /// The bound in JSON output: ISO 8601 text, or a number.
    pub fn to_json(&self) -> serde_json::Value {
        todo!()
    }
}

/// ISO 8601, a number or the text itself: a form that [`Cursor::parse`] reads back.
impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}
