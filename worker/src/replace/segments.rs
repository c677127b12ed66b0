//! Finds the parts of a window that have not changed.

use reglaze_flow::Result;
use reglaze_lake::Shape;
use reglaze_plan::{Position, Span};
use reglaze_rows::Fingerprint;

use super::Victim;
use crate::shop::Shop;

/// In order, and with no overlap.
#[derive(Default)]
pub(super) struct Segments(Vec<Segment>);

pub(super) struct Segment {
    pub(super) span: Span,
    victims: Vec<Victim>,
    /// Of the new rows in the span.
    incoming: Fingerprint,
    /// There are new rows between this segment and the next.
    followed: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) unchanged: Vec<Segment>,
    pub(super) unchanged_rows: u64,
    pub(super) changed: Vec<Victim>,
}

impl Segment {
    fn new(span: Span, victims: Vec<Victim>) -> Self {
        Self { span, victims, incoming: Fingerprint::default(), followed: false }
    }
}

impl Segments {
    pub(super) fn of(mut victims: Vec<Victim>) -> Self {
        victims.sort_by_key(|victim| victim.span);
        let mut segments: Vec<Segment> = Vec::new();
        for victim in victims {
            match segments.last_mut() {
                Some(last) if last.span.overlaps(&victim.span) => {
                    last.span = last.span.join(victim.span);
                    last.victims.push(victim);
                }
                _ => segments.push(Segment::new(victim.span, vec![victim])),
            }
        }
        Self(segments)
    }

    /// One segment of all positions, whose victims come [later](Self::adopt).
    pub(super) fn whole() -> Self {
        Self(vec![Segment::new(Span::ALL, Vec::new())])
    }

    /// Gives the victims to the one segment, or back if there is none.
    pub(super) fn adopt(&mut self, mut victims: Vec<Victim>) -> Vec<Victim> {
        if let Some(segment) = self.0.first_mut() {
            segment.victims.append(&mut victims);
        }
        victims
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Victim> {
        self.0.iter().flat_map(|segment| &segment.victims)
    }

    pub(super) fn tally(&mut self, positions: &[Position], hashes: &[u128]) {
        for (position, hash) in positions.iter().zip(hashes) {
            let started = self.0.partition_point(|segment| segment.span.first <= *position);
            match self.0[..started].last_mut() {
                Some(segment) if *position <= segment.span.last => segment.incoming += Fingerprint::of_row(*hash),
                Some(segment) => segment.followed = true,
                None => {}
            }
        }
    }

    /// A segment of fewer than `small` bytes with new rows after it counts as changed, so that they join its file.
    /// Otherwise each hourly run would leave one more small file.
    pub(super) async fn compare(self, shop: &Shop, shape: &Shape, small: u64) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        for segment in self.0 {
            let bytes: u64 = segment.victims.iter().map(|victim| victim.file.row_bytes()).sum();
            let rows: u64 = segment.victims.iter().map(|victim| victim.rows).sum();
            let mut unchanged = rows == segment.incoming.rows && !(segment.followed && bytes < small);
            if unchanged {
                let mut doomed = Fingerprint::default();
                for victim in &segment.victims {
                    doomed += victim.fingerprint(shop, shape).await?;
                }
                unchanged = doomed == segment.incoming;
            }
            if unchanged {
                verdict.unchanged_rows += rows;
                verdict.unchanged.push(segment);
            } else {
                verdict.changed.extend(segment.victims);
            }
        }
        Ok(verdict)
    }
}

impl Verdict {
    pub(super) fn keep_nothing(&mut self) {
        self.unchanged_rows = 0;
        let victims = self.unchanged.drain(..).flat_map(|segment| segment.victims);
        self.changed.extend(victims.filter(|victim| victim.rows > 0));
    }
}
