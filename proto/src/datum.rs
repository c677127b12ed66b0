//! Reads one field of Avro's binary encoding.
//!
//! `apache_avro` allocates whatever length a message claims, up to a limit that the whole process shares with the
//! sources. Here a length is compared with the bytes that are left first.

use apache_avro::Schema;
use serde_json::Value;

const CUT_OFF: &str = "is cut off";

/// Takes a value of `schema` off the front of `bytes`. An error is worded to follow the field's name.
pub(crate) fn read(schema: &Schema, bytes: &mut &[u8]) -> Result<Value, &'static str> {
    match schema {
        Schema::Null => Ok(Value::Null),
        Schema::Boolean => match bytes.split_off_first().ok_or(CUT_OFF)? {
            0 => Ok(false.into()),
            1 => Ok(true.into()),
            _ => Err("is not a boolean"),
        },
        Schema::Int => i32::try_from(long(bytes)?).map(Value::from).map_err(|_| "does not fit an int"),
        Schema::Long => long(bytes).map(Value::from),
        Schema::String => {
            let length = unsigned(bytes)?;
            let text = bytes.split_off(..length).ok_or(CUT_OFF)?;
            str::from_utf8(text).map(Value::from).map_err(|_| "is not UTF-8")
        }
        Schema::Enum(known) => {
            let symbol = known.symbols.get(unsigned(bytes)?).or(known.default.as_ref());
            symbol.map(|symbol| symbol.as_str().into()).ok_or("has an unknown symbol")
        }
        Schema::Union(union) => {
            let branch = union.variants().get(unsigned(bytes)?).ok_or("has a type that its union lacks")?;
            read(branch, bytes)
        }
        _ => Err("has a type that messages do not use"),
    }
}

fn unsigned(bytes: &mut &[u8]) -> Result<usize, &'static str> {
    usize::try_from(long(bytes)?).map_err(|_| "has a negative length or index")
}

fn long(bytes: &mut &[u8]) -> Result<i64, &'static str> {
    let mut zigzag = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(CUT_OFF)?;
        if shift == 63 && byte > 1 {
            break;
        }
        zigzag |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    Err("does not fit a long")
}
