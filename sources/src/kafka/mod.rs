#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn source(
    flow: &Arc<Flow>,
    brokers: &Brokers,
    topic: &str,
    schema: Option<&AvroSchema>,
    text: &TextOptions,
) -> Box<dyn Source> {
    todo!()
}
