//! The messages of a binary `COPY` as chunks. Rows are decoded where the socket left them.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use postgres_protocol::message::backend::{COPY_DATA_TAG, ERROR_RESPONSE_TAG, READY_FOR_QUERY_TAG};
use reglaze_flow::{Context, Error, Result};
use reglaze_rows::type_name;

use super::columns::Column;
use super::errors::{ServerError, malformed};
use super::session::{Session, take, take_value};
use super::values::{Refusal, Values};
use crate::{CHUNK_BYTES, CHUNK_ROWS, Chunk};

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
const TRAILER: u16 = u16::MAX;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Header,
    Rows,
    /// The trailer has come, but the statement may yet fail.
    Trailer,
    Done,
}

pub(super) struct Decoder {
    schema: SchemaRef,
    columns: Vec<Values>,
    stage: Stage,
    rows: usize,
    bytes: usize,
}

impl Decoder {
    pub fn new(schema: SchemaRef, columns: &[Column]) -> Self {
        let columns = columns.iter().map(|column| Values::new(&column.form)).collect();
        Self { schema, columns, stage: Stage::Header, rows: 0, bytes: 0 }
    }

    /// `None` only after the server has said that the `COPY` is complete.
    pub async fn next_chunk(&mut self, session: &mut Session) -> Result<Option<Chunk>> {
        while self.stage != Stage::Done {
            let Some((tag, body)) = session.next_message()? else {
                session.receive().await?;
                continue;
            };
            match tag {
                COPY_DATA_TAG => self.take_message(body)?,
                ERROR_RESPONSE_TAG => {
                    let error = ServerError::parse(body);
                    return Err(session.explain(&error));
                }
                READY_FOR_QUERY_TAG if self.stage == Stage::Trailer => self.stage = Stage::Done,
                READY_FOR_QUERY_TAG => return Err(malformed("COPY with no end")),
                _ => {}
            }
            if self.rows >= CHUNK_ROWS || self.bytes >= CHUNK_BYTES {
                break;
            }
        }
        (self.rows > 0).then(|| self.finish()).transpose()
    }

    /// The protocol promises that a row never spans messages.
    fn take_message(&mut self, mut body: &[u8]) -> Result<()> {
        self.bytes += body.len();
        if self.stage != Stage::Rows {
            body = after_header(body).filter(|_| self.stage == Stage::Header).ok_or_else(|| malformed("COPY"))?;
            self.stage = Stage::Rows;
        }
        while !body.is_empty() {
            match take(&mut body).map(u16::from_be_bytes) {
                Some(count) if usize::from(count) == self.columns.len() => {}
                Some(TRAILER) if body.is_empty() => {
                    self.stage = Stage::Trailer;
                    break;
                }
                _ => return Err(malformed("row")),
            }
            for (index, column) in self.columns.iter_mut().enumerate() {
                if let Err(refusal) = column.take_from(&mut body) {
                    return Err(refuse(self.schema.field(index), refusal));
                }
            }
            self.rows += 1;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Chunk> {
        (self.rows, self.bytes) = (0, 0);
        let (mut arrays, mut warnings) = (Vec::new(), Vec::new());
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
            arrays.push(column.finish().map_err(|refusal| refuse(field, refusal))?);
            if column.saw_infinity() {
                warnings.push(format!(
                    "column {:?} has infinite values: infinity is written as the end of 9999-12-31, \
                     and -infinity as 0001-01-01",
                    field.name()
                ));
            }
        }
        let rows = RecordBatch::try_new(self.schema.clone(), arrays).or_permanent("decoding PostgreSQL's rows")?;
        Ok(Chunk { rows, batches: None, warnings })
    }
}

fn after_header(body: &[u8]) -> Option<&[u8]> {
    let mut body = body.strip_prefix(SIGNATURE)?;
    // The flags in the upper half change the format.
    take::<4>(&mut body).filter(|flags| flags[..2] == [0, 0])?;
    let _extension = take_value(&mut body)?;
    Some(body)
}

#[cold]
fn refuse(field: &Field, refusal: Refusal) -> Error {
    let (name, data_type) = (field.name(), field.data_type());
    let item_type = if let DataType::List(item) = data_type { item.data_type() } else { data_type };
    Error::permanent(match refusal {
        Refusal::Malformed => format!("PostgreSQL sent a malformed value in column {name:?}"),
        Refusal::NotANumber => format!(
            "column {name:?} holds NaN or infinity, which no decimal can; give it \"double\" or \"string\" in `types`"
        ),
        Refusal::DoesNotFit => format!(
            "column {name:?} holds a number that does not fit {}; in `types`, give it a decimal with room for the \
             whole part, to which it is rounded, or \"double\" or \"string\"",
            type_name(item_type)
        ),
        Refusal::TooLate => format!("column {name:?} holds a time too far in the future; cast it to text in a `query`"),
        Refusal::Dimensions => {
            format!("column {name:?} holds an array of more than one dimension; give it \"string\" in `types`")
        }
        Refusal::NotUtf8 => format!("column {name:?} holds text that is not UTF-8; convert it in a `query`"),
    })
}
