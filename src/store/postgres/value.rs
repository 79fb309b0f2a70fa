//! Values in PostgreSQL's binary format.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::Value;

/// The result that the driver's conversion traits ask for.
type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match (self, kind) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Int(number), &Type::BOOL) => (*number != 0).to_sql(kind, out),
            (Self::Int(number), _) => number.to_sql_checked(kind, out),
            (Self::Text(digits), &Type::NUMERIC) => write_numeric(digits, out),
            (Self::Text(text), _) => text.to_sql_checked(kind, out),
            (Self::Bytes(bytes), _) => bytes.to_sql_checked(kind, out),
            (Self::Time(millis), _) => (UNIX_EPOCH + Duration::from_millis(*millis as u64)).to_sql_checked(kind, out),
            (Self::List(items), _) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// A whole number is its digits in base 10,000, after their count, the weight of the first, a sign and a scale.
fn write_numeric(number: &str, out: &mut BytesMut) -> Converted<IsNull> {
    const NEGATIVE: i16 = 0x4000;
    let (sign, digits) = number.strip_prefix('-').map_or((0, number), |digits| (NEGATIVE, digits));
    let groups = digits.as_bytes().rchunks(4).rev();
    let count = i16::try_from(groups.len())?;
    [count, count - 1, sign, 0].into_iter().for_each(|field| out.put_i16(field));
    for group in groups {
        out.put_i16(std::str::from_utf8(group)?.parse()?);
    }
    Ok(IsNull::No)
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::BYTEA => Self::Bytes(raw.to_vec()),
            _ => Self::Text(String::from_sql(kind, raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        [Type::BOOL, Type::INT4, Type::INT8, Type::BYTEA, Type::TEXT, Type::NAME].contains(kind)
    }
}
