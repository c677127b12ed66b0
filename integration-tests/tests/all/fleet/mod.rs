//! A coordinator and its workers, and what happens when they die.
