#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn source(flow: &Arc<Flow>, place: &Place, table: &str) -> Box<dyn Source> {
    todo!()
}
