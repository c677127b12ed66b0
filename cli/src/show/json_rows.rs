//! Rows as JSON Lines.

use std::sync::Arc;

use arrow::array::{Array, AsArray, PrimitiveArray, RecordBatch};
use arrow::datatypes::{ArrowPrimitiveType, DataType, FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder};
use reglaze_flow::{Context, Result};

pub fn json_lines(rows: &RecordBatch) -> Result<String> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Floats));
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    writer.write(rows).and_then(|()| writer.finish()).or_permanent("printing rows")?;
    String::from_utf8(writer.into_inner()).or_permanent("printing rows")
}

/// JSON has no number for NaN or infinity. Arrow would write `null`; this writes text, as PostgreSQL and Spark do.
#[derive(Debug)]
struct Floats;

impl EncoderFactory for Floats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        values: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder + 'a> = match values.data_type() {
            DataType::Float32 => Box::new(FloatEncoder(values.as_primitive::<Float32Type>())),
            DataType::Float64 => Box::new(FloatEncoder(values.as_primitive::<Float64Type>())),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, values.nulls().cloned())))
    }
}

struct FloatEncoder<'a, T: ArrowPrimitiveType>(&'a PrimitiveArray<T>);

impl<T: ArrowPrimitiveType<Native: Into<f64>>> Encoder for FloatEncoder<'_, T> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let value = self.0.value(row);
        let text = match value.into() {
            f64::INFINITY => "\"Infinity\"".to_owned(),
            f64::NEG_INFINITY => "\"-Infinity\"".to_owned(),
            wide if wide.is_nan() => "\"NaN\"".to_owned(),
            _ => format!("{value:?}"),
        };
        out.extend(text.as_bytes());
    }
}
