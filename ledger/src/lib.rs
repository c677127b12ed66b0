//! Requests, attempts and results, as create-only objects
