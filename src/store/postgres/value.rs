//! Values in PostgreSQL's binary format.

use std::error::Error;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, BytesMut};
use jiff::Timestamp;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::Value;

const NEGATIVE: i16 = 0x4000;

/// The result that the driver's conversion traits ask for.
type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match (self, kind) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Int(number), &Type::BOOL) => (*number != 0).to_sql(kind, out),
            (Self::Int(number), _) => number.to_sql_checked(kind, out),
            (Self::Text(digits), &Type::NUMERIC) => write_numeric(digits, out),
            (Self::Text(time), &Type::TIMESTAMPTZ) => SystemTime::from(time.parse::<Timestamp>()?).to_sql(kind, out),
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
    let (sign, digits) = number.strip_prefix('-').map_or((0, number), |digits| (NEGATIVE, digits));
    let groups = digits.as_bytes().rchunks(4).rev();
    let count = i16::try_from(groups.len())?;
    [count, count - 1, sign, 0].into_iter().for_each(|field| out.put_i16(field));
    for group in groups {
        out.put_i16(std::str::from_utf8(group)?.parse()?);
    }
    Ok(IsNull::No)
}

/// Groups of zeros at its end are not sent.
fn read_numeric(mut raw: &[u8]) -> Converted<String> {
    let (_count, weight, sign, _scale) =
        (raw.try_get_i16()?, raw.try_get_i16()?, raw.try_get_i16()?, raw.try_get_i16()?);
    let digits: String = (0..=weight).map(|_| format!("{:04}", raw.try_get_i16().unwrap_or(0))).collect();
    Ok(match digits.trim_start_matches('0') {
        "" => "0".to_owned(),
        digits if sign == NEGATIVE => format!("-{digits}"),
        digits => digits.to_owned(),
    })
}

/// An amount and a time come as the text that SQLite holds for them.
impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::BYTEA => Self::Bytes(raw.to_vec()),
            Type::NUMERIC => Self::Text(read_numeric(raw)?),
            Type::TIMESTAMPTZ => Self::Text(Timestamp::try_from(SystemTime::from_sql(kind, raw)?)?.to_string()),
            _ => Self::Text(String::from_sql(kind, raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        [Type::BOOL, Type::INT4, Type::INT8, Type::BYTEA, Type::NUMERIC, Type::TIMESTAMPTZ, Type::TEXT, Type::NAME]
            .contains(kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_and_a_time_are_read_as_they_were_written() {
        let most = alloy_primitives::U256::MAX.to_string();
        let amounts = ["0", "7", "10000", "-100000001", &most].map(|amount| (Type::NUMERIC, amount));
        let times = ["1970-01-01T00:00:00Z", "2026-01-31T14:00:00.5Z"].map(|time| (Type::TIMESTAMPTZ, time));
        for (kind, text) in amounts.into_iter().chain(times) {
            let (value, mut raw) = (Value::Text(text.to_owned()), BytesMut::new());
            value.to_sql(&kind, &mut raw).unwrap();
            assert_eq!(Value::from_sql(&kind, &raw).unwrap(), value);
        }
        // As the server sends it: one group, with the weight 2.
        assert_eq!(read_numeric(&[0, 1, 0, 2, 0, 0, 0, 0, 0, 5]).unwrap(), "500000000");
    }
}
