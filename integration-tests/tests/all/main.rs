//! The `reglaze` binary, tested from outside. One test program, because each takes long to link.

mod fleet;
