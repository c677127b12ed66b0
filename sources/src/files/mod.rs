#![allow(unused)]
use crate::Source;
use reglaze_flow::{source::*, *};
use std::sync::Arc;
pub(crate) fn source(flow: &Arc<Flow>, place: &Place, path: &str, options: &FileOptions) -> Box<dyn Source> {
    todo!()
}
