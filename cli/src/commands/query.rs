//! `query`.

use arrow::array::RecordBatch;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use futures::TryStreamExt;
use reglaze_flow::{Context, Result, Settings};

use crate::Exit;
use crate::arguments::Format;
use crate::show::{self, json_lines, say, try_say};

/// A table has to be held whole to be aligned.
const ROWS_IN_A_TABLE: usize = 10_000;

pub async fn query(settings: &Settings, sql: &str, format: Format) -> Result<Exit> {
    let (schema, mut batches) = reglaze_query::query(settings, sql).await?;
    let (mut held, mut room) = (Vec::new(), ROWS_IN_A_TABLE);
    while let Some(rows) = batches.try_next().await? {
        if format.json {
            if rows.num_rows() > 0 && !try_say(json_lines(&rows)?.trim_end()) {
                break;
            }
        } else if rows.num_rows() > room {
            held.push(rows.slice(0, room));
            show::warning(format_args!("only the first {ROWS_IN_A_TABLE} rows are shown; --json prints them all"));
            break;
        } else {
            room -= rows.num_rows();
            held.push(rows);
        }
    }
    if !format.json {
        held.extend(held.is_empty().then(|| RecordBatch::new_empty(schema)));
        say(pretty_format_batches_with_options(&held, &FormatOptions::new().with_null("NULL"))
            .or_permanent("printing rows")?);
    }
    Ok(Exit::Success)
}
