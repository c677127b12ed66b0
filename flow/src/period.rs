//! Durations such as `3d 6h` and `3 months`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result};

/// Months and days follow the calendar; the rest is exact.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Period {
    pub months: u32,
    pub days: u32,
    pub micros: u64,
}

/// How far a window reaches from a point: a period for dates and timestamps, a count for integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Period(Period),
    Count(u64),
}

impl Period {
    /// The length with 24-hour days and 30-day months, for timeouts and retention.
    pub fn roughly(&self) -> Duration {
        todo!()
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(_text: &str) -> Result<Self> {
        todo!()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
