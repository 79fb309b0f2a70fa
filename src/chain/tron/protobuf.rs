//! Protocol Buffers, read exactly as Java's library reads them.
//!
//! A sender chooses the bytes of its contract, and the node keeps them as they are. Were one odd spelling read otherwise
//! here, a payment of one sun could pass for a million. The reader neither allocates nor recurses.

use crate::chain::malformed;
use crate::chain::reader::Reader;
use crate::pool::Fault;

/// Above every field that is read.
const FIELDS: usize = 19;
/// Java's library stops there too.
const MAX_GROUP_DEPTH: u32 = 100;

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const DELIMITED: u32 = 2;
const GROUP_START: u32 = 3;
const GROUP_END: u32 = 4;
const FIXED_32: u32 = 5;

/// A field's value, of the wire types that Tron's messages use.
enum Value<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

/// Up to ten bytes. It may be padded, but to Java's library one of ten is negative whatever the last holds.
fn varint(reader: &mut Reader) -> Result<u64, Fault> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = reader.u8()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number | u64::from(shift == 63) << 63);
        }
    }
    Err(malformed("a protobuf number is longer than ten bytes"))
}

/// Of a tag or a length, only the low 32 bits count.
fn short_varint(reader: &mut Reader) -> Result<u32, Fault> {
    varint(reader).map(|number| number as u32)
}

/// Gives `visit` each field with its number, in order. Groups and fields of a fixed width are passed over.
fn walk<'a>(encoded: &'a [u8], mut visit: impl FnMut(usize, Value<'a>) -> Result<(), Fault>) -> Result<(), Fault> {
    let (mut reader, mut depth) = (Reader::new(encoded), 0);
    while !reader.rest().is_empty() {
        let tag = short_varint(&mut reader)?;
        let (field, wire_type) = ((tag >> 3) as usize, tag & 7);
        let mut value = None;
        match wire_type {
            _ if field == 0 => return Err(malformed("a protobuf field has the number 0")),
            VARINT => value = Some(Value::Number(varint(&mut reader)? as i64)),
            DELIMITED => {
                let length = short_varint(&mut reader)?;
                value = Some(Value::Bytes(reader.take(length as usize)?));
            }
            FIXED_64 => drop(reader.take(8)?),
            FIXED_32 => drop(reader.take(4)?),
            GROUP_START if depth < MAX_GROUP_DEPTH => depth += 1,
            GROUP_START => return Err(malformed(format!("protobuf groups nest more than {MAX_GROUP_DEPTH} deep"))),
            GROUP_END if depth > 0 => depth -= 1,
            _ => return Err(malformed(format!("a protobuf field has the wire type {wire_type}"))),
        }
        if let Some(value) = value.filter(|_| depth == 0) {
            visit(field, value)?;
        }
    }
    if depth == 0 { Ok(()) } else { Err(malformed("a protobuf group does not end")) }
}

/// A message's fields by their numbers. Of one that is given twice the last counts, and one that is left out is zero or
/// empty. So is one of the wrong wire type, which to a node is an unknown field.
#[derive(Default)]
pub struct Message<'a> {
    pub numbers: [i64; FIELDS],
    pub bytes: [&'a [u8]; FIELDS],
}

impl<'a> Message<'a> {
    /// It fails unless all of the bytes are fields.
    pub fn parse(encoded: &'a [u8]) -> Result<Self, Fault> {
        let mut message = Self::default();
        message.merge(encoded).map(|()| message)
    }

    /// The message in a field of another. One that is given twice is merged, not replaced.
    pub fn within(outer: &'a [u8], field: usize) -> Result<Self, Fault> {
        let mut message = Self::default();
        for_each(outer, field, |part| message.merge(part)).map(|()| message)
    }

    fn merge(&mut self, encoded: &'a [u8]) -> Result<(), Fault> {
        walk(encoded, |field, value| {
            match value {
                _ if field >= FIELDS => {}
                Value::Number(number) => self.numbers[field] = number,
                Value::Bytes(bytes) => self.bytes[field] = bytes,
            }
            Ok(())
        })
    }
}

/// Gives `visit` the bytes of each occurrence of a field.
pub fn for_each<'a>(
    encoded: &'a [u8],
    wanted: usize,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    walk(encoded, |field, value| match value {
        Value::Bytes(bytes) if field == wanted => visit(bytes),
        _ => Ok(()),
    })
}

/// Writes a message as a node does, given its fields in the order of their numbers.
#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    /// Zero is left out.
    pub fn number(&mut self, field: u32, number: i64) {
        if number != 0 {
            self.varint((field << 3 | VARINT).into());
            self.varint(number as u64);
        }
    }

    /// An empty value is left out.
    pub fn bytes(&mut self, field: u32, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.item(field, bytes);
        }
    }

    /// An item of a list or an inner message, which is written even if it is empty.
    pub fn item(&mut self, field: u32, bytes: &[u8]) {
        self.varint((field << 3 | DELIMITED).into());
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn bytes(hex: &str) -> Vec<u8> {
        const_hex::decode(hex.replace(' ', "")).unwrap()
    }

    #[test]
    fn no_spelling_gives_a_field_another_value_than_a_node_sees() {
        for (spelling, encoded) in [
            ("given twice", "1863 1807"),
            ("padded", "18 87808000"),
            ("with a padded tag", "1863 9880808000 07"),
            ("with a tag above 32 bits", "1863 98808080f001 07"),
            ("again as bytes", "1807 1a0163"),
            ("again with a fixed width", "1807 196300000000000000 1d63000000"),
            ("again inside groups", "1807 5b 1863 5b 1863 5c 1863 5c"),
            ("again inside bytes whose length is above 32 bits", "1807 62 8280808010 1863"),
            ("beside a field of a high number", "1807 d83e63"),
        ] {
            assert_eq!(Message::parse(&bytes(encoded)).unwrap().numbers[3], 7, "{spelling}");
        }
        assert!(Message::parse(&bytes("18 87808080808080808000")).unwrap().numbers[3] < 0);
        let twice = bytes("1204 2807 3001 1202 3002");
        assert_eq!(Message::within(&twice, 2).unwrap().numbers[5..=6], [7, 2]);
    }

    #[test]
    fn what_a_node_would_refuse_is_refused() {
        let deep = "5b".repeat(101) + &"5c".repeat(101);
        for encoded in ["18", "1a02ff", "1affffffff0f", "0001", "1e", "5b", "5c", "18ffffffffffffffffffff01", &deep] {
            assert!(Message::parse(&bytes(encoded)).is_err(), "{encoded}");
        }
        assert!(Message::parse(&bytes(&deep[2..deep.len() - 2])).is_ok());
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_written_is_read_and_no_part_of_it_panics(number: i64, data: Vec<u8>, field in 1..FIELDS) {
            let mut writer = Writer::default();
            writer.number(field as u32, number);
            writer.bytes(field as u32, &data);
            let read = Message::parse(&writer.0).unwrap();
            prop_assert_eq!((read.numbers[field], read.bytes[field]), (number, &data[..]));
            (0..writer.0.len()).for_each(|start| drop(Message::within(&writer.0[start..], field)));
        }
    }
}
