//! Turns a request into jobs, and their results into one commit
