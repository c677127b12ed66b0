//! Tests of the reglaze binary against real servers
