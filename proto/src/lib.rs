//! The Avro messages that cross Kafka. They carry ids; plans and results are in the ledger.
//!
//! The files in `schemas/` are the contract. A schema changes in two ways only: a field with a default is appended,
//! or a symbol is appended to an enum that has a default. Every version therefore starts with the bytes of the one
//! before it, and a reader needs neither the writer's schema nor a registry.

mod contract;
mod datum;
mod json;
mod messages;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use contract::Contract;
pub use messages::{Event, Job, JobResult, JobState, Request};

pub const MAX_REQUEST_BYTES: usize = 64 << 10;
/// Of the other messages, which may repeat a request's text and add an error.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// Of a request's id, and of its flow's name.
pub const MAX_ID_BYTES: usize = 256;
/// A longer `error` is cut when it is encoded, so that a failure can always be reported.
pub const MAX_ERROR_BYTES: usize = 16 << 10;

/// Why a payload is not a message.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

impl Unreadable {
    fn if_longer(payload: &[u8], limit: usize) -> Result<(), Self> {
        if payload.len() > limit {
            return Err(Self(format!("the message has {} bytes, and the limit is {limit}", payload.len())));
        }
        Ok(())
    }
}

pub trait Message: Serialize + DeserializeOwned {
    fn contract() -> &'static Contract;

    /// In Avro's single-object encoding.
    fn encode(&self) -> Vec<u8> {
        Self::contract().encode(self)
    }

    fn decode(payload: &[u8]) -> Result<Self, Unreadable> {
        Unreadable::if_longer(payload, MAX_MESSAGE_BYTES)?;
        Self::contract().decode(payload)
    }
}
