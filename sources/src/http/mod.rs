#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn source(flow: &Arc<Flow>, endpoint: &HttpEndpoint, read: &HttpRead) -> Box<dyn Source> {
    todo!()
}
