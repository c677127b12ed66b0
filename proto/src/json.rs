//! A request as plain JSON. It is read strictly: a bound that was misspelt or given twice would replace the wrong window.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Request, Unreadable};

const FIELDS: &str = "request_id, flow, start_cursor, end_cursor, now, batch_size, reload and allow_row_drop";

/// The payload without its byte-order mark, if it starts as a JSON object does.
pub(crate) fn object_in(payload: &[u8]) -> Option<&[u8]> {
    let text = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
    text.trim_ascii_start().starts_with(b"{").then_some(text)
}

pub(crate) fn request(text: &[u8]) -> Result<Request, Unreadable> {
    let mut reader = serde_json::Deserializer::from_slice(text);
    let request = reader.deserialize_map(Fields).and_then(|request| reader.end().map(|()| request));
    request.map_err(|error| Unreadable(format!("not a JSON request: {error}")))
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Request;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Request, A::Error> {
        let mut request = Request::default();
        let mut seen = Vec::new();
        // A raw value is skipped without recursion, however deep it is, and keeps every digit of a number.
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            let outcome =
                if seen.contains(&name) { Err("is given twice".into()) } else { set(&mut request, &name, value.get()) };
            outcome.map_err(|why| A::Error::custom(format!("{:?} {why}", &name[..name.floor_char_boundary(64)])))?;
            seen.push(name);
        }
        if !seen.iter().any(|name| name == "flow") {
            return Err(A::Error::custom("\"flow\" is missing"));
        }
        Ok(request)
    }
}

fn set(request: &mut Request, name: &str, json: &str) -> Result<(), String> {
    match name {
        "request_id" => request.request_id = text(json)?,
        "flow" => request.flow = text(json)?.unwrap_or_default(),
        "start_cursor" => request.start_cursor = text_or_number(json)?,
        "end_cursor" => request.end_cursor = text_or_number(json)?,
        "now" => request.now = text(json)?,
        "batch_size" => request.batch_size = text_or_number(json)?,
        "reload" => request.reload = flag(json)?,
        "allow_row_drop" => request.allow_row_drop = flag(json)?,
        _ => return Err(format!("is not a field (they are {FIELDS})")),
    }
    Ok(())
}

fn text(json: &str) -> Result<Option<String>, &'static str> {
    serde_json::from_str(json).map_err(|_| "must be text")
}

fn text_or_number(json: &str) -> Result<Option<String>, &'static str> {
    if json.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return Ok(Some(json.to_owned()));
    }
    text(json).map_err(|_| "must be text or a number")
}

fn flag(json: &str) -> Result<bool, &'static str> {
    serde_json::from_str(json).map(Option::unwrap_or_default).map_err(|_| "must be true or false")
}
