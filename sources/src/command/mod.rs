#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn source(
    flow: &Arc<Flow>,
    arguments: &[String],
    folder: &std::path::Path,
    text: &TextOptions,
) -> Box<dyn Source> {
    todo!()
}
