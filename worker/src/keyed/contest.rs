//! The rule of key groups: which batches win one key.

use std::cmp::Ordering;

use reglaze_flow::OnTie;

use super::sequence::Sequence;

/// What one batch has for one key.
#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub(super) key: u128,
    pub(super) batch: u64,
    pub(super) greatest: Sequence,
    pub(super) rows: u64,
    /// For `merge`: the hash of a row with the greatest value, and whether another such row differs from it.
    pub(super) content: u128,
    pub(super) is_ambiguous: bool,
    pub(super) wins: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Ruling {
    /// The table's rows for the key go.
    pub(super) replaces: bool,
    /// Some batch was new or higher, so the key's rows cannot be as they were.
    pub(super) advances: bool,
    pub(super) stale_rows: u64,
}

/// Takes one key's offers in the order of their batches, as if each were a run of its own, and marks the winners.
/// `in_table` is the table's greatest value for the key, if it has the key.
pub(super) fn judge(in_table: Option<&Sequence>, offers: &mut [Offer], on_tie: OnTie) -> Ruling {
    let (mut ruling, mut standing, mut first_winner) = (Ruling::default(), in_table.cloned(), 0);
    for (index, offer) in offers.iter_mut().enumerate() {
        let order = standing.as_ref().map_or(Ordering::Greater, |standing| offer.greatest.cmp(standing));
        match (order, on_tie) {
            (Ordering::Less, _) => ruling.stale_rows += offer.rows,
            (Ordering::Equal, OnTie::Ignore) => {}
            (Ordering::Equal, OnTie::Append) => offer.wins = true,
            (Ordering::Equal, OnTie::Replace) | (Ordering::Greater, _) => {
                (offer.wins, ruling.replaces, first_winner) = (true, true, index);
                ruling.advances |= order == Ordering::Greater;
                standing = Some(offer.greatest.clone());
            }
        }
    }
    offers[..first_winner].iter_mut().for_each(|offer| offer.wins = false);
    ruling
}

#[cfg(test)]
mod tests {
    use reglaze_plan::Position;

    use super::*;

    /// The winning batches, whether the table's rows go, and the stale rows, for one row a batch.
    fn contest(in_table: Option<i128>, sequences: &[i128], on_tie: OnTie) -> (Vec<u64>, bool, u64) {
        let sequence = |value| Sequence::Number(Position(value));
        let offer = |(batch, value): (u64, &i128)| Offer {
            key: 0,
            batch,
            greatest: sequence(*value),
            rows: 1,
            content: 0,
            is_ambiguous: false,
            wins: false,
        };
        let mut offers: Vec<_> = (0..).zip(sequences).map(offer).collect();
        let ruling = judge(in_table.map(sequence).as_ref(), &mut offers, on_tie);
        (
            offers.iter().filter(|offer| offer.wins).map(|offer| offer.batch).collect(),
            ruling.replaces,
            ruling.stale_rows,
        )
    }

    #[test]
    fn the_highest_batch_wins_and_later_lower_ones_are_stale() {
        assert_eq!(contest(Some(1), &[2, 5, 3], OnTie::Replace), (vec![1], true, 1));
        assert_eq!(contest(Some(9), &[2, 5], OnTie::Replace), (vec![], false, 2));
    }

    #[test]
    fn a_tie_with_the_table_follows_on_tie() {
        assert_eq!(contest(Some(5), &[5, 5], OnTie::Replace), (vec![1], true, 0));
        assert_eq!(contest(Some(5), &[5, 5], OnTie::Append), (vec![0, 1], false, 0));
        assert_eq!(contest(Some(5), &[5, 5], OnTie::Ignore), (vec![], false, 0));
    }

    #[test]
    fn a_higher_batch_undoes_earlier_appended_ties() {
        assert_eq!(contest(Some(5), &[5, 6, 6], OnTie::Append), (vec![1, 2], true, 0));
    }
}
