//! Random cases that can be replayed.

use std::ops::Range;

use rand::SeedableRng;
use rand::rngs::StdRng;

/// Checks one case for each seed. `REGLAZE_TEST_SEEDS=100..200` takes other seeds, for a longer search or a replay.
pub fn for_seeds(usual: Range<u64>, mut check: impl FnMut(&mut StdRng)) {
    let asked = std::env::var("REGLAZE_TEST_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("REGLAZE_TEST_SEEDS is like 100..200");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in asked.unwrap_or(usual) {
        println!("REGLAZE_TEST_SEEDS={seed}..{}", seed + 1);
        check(&mut StdRng::seed_from_u64(seed));
    }
}
