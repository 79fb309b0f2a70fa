//! What an argument becomes in a column. An array or a tuple is JSON, in which each part is as in JSON Lines.

use std::borrow::Cow;

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_json_abi::{EventParam, Param};
use serde::{Serialize, Serializer};

use super::fit::is_word;
use crate::dataset::{Cell, Type};

/// How a family writes the addresses among a log's arguments.
#[derive(Clone, Copy)]
pub enum Addresses {
    Ethereum,
    /// As this text of a word's last 20 bytes, whatever stands before them.
    Own(fn([u8; 20]) -> String),
}

/// That of an argument's column.
pub fn column_type(argument: &EventParam, kind: &DynSolType, addresses: Addresses) -> Type {
    match kind {
        _ if argument.indexed && !is_word(kind) => Type::Id,
        DynSolType::Bool => Type::Flag,
        DynSolType::Uint(..64) => Type::Count,
        DynSolType::Uint(64) => Type::Unsigned,
        DynSolType::Int(..=64) => Type::Signed,
        DynSolType::Uint(_) | DynSolType::Int(_) => Type::Amount,
        DynSolType::Address if matches!(addresses, Addresses::Own(_)) => Type::Text,
        DynSolType::Address | DynSolType::FixedBytes(_) | DynSolType::Function => Type::Id,
        DynSolType::Bytes => Type::Bytes,
        DynSolType::String => Type::Text,
        DynSolType::Array(_) | DynSolType::FixedArray(..) | DynSolType::Tuple(_) => Type::Json,
    }
}

/// A decoded value that fits its type.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub value: &'a DynSolValue,
    /// The parts of its tuple, or of the tuples in its array.
    pub components: &'a [Param],
    pub addresses: Addresses,
}

/// A value as a cell borrows it.
pub enum Plain<'a> {
    Flag(bool),
    Unsigned(u64),
    Signed(i64),
    Bytes(&'a [u8]),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// It is of the kind that [`column_type`] gives.
    pub fn plain(self) -> Plain<'a> {
        match (self.value, self.addresses) {
            (DynSolValue::Bool(flag), _) => Plain::Flag(*flag),
            (DynSolValue::Uint(number, ..=64), _) => Plain::Unsigned(number.wrapping_to()),
            (DynSolValue::Int(number, ..=64), _) => Plain::Signed(number.into_raw().wrapping_to::<u64>().cast_signed()),
            (DynSolValue::Uint(number, _), _) => Plain::Text(number.to_string().into()),
            (DynSolValue::Int(number, _), _) => Plain::Text(number.to_string().into()),
            (DynSolValue::Address(address), Addresses::Own(spell)) => Plain::Text(spell(address.into_array()).into()),
            (DynSolValue::Address(address), Addresses::Ethereum) => Plain::Bytes(address.as_slice()),
            (DynSolValue::FixedBytes(word, length), _) => Plain::Bytes(&word[..*length]),
            (DynSolValue::Function(function), _) => Plain::Bytes(function.as_slice()),
            (DynSolValue::Bytes(bytes), _) => Plain::Bytes(bytes),
            (DynSolValue::String(text), _) => Plain::Text(text.into()),
            (DynSolValue::Array(_) | DynSolValue::FixedArray(_) | DynSolValue::Tuple(_), _) => {
                Plain::Text(serde_json::to_string(&self).expect("its keys are text").into())
            }
        }
    }

    fn has_named_parts(self) -> bool {
        let is_repeated = |position: usize, name| self.components[..position].iter().any(|other| other.name == name);
        let mut names = self.components.iter().map(|part| part.name.as_str()).enumerate();
        !self.components.is_empty() && names.all(|(position, name)| !name.is_empty() && !is_repeated(position, name))
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            DynSolValue::Array(items) | DynSolValue::FixedArray(items) => {
                serializer.collect_seq(items.iter().map(|value| Value { value, ..*self }))
            }
            DynSolValue::Tuple(values) => {
                let inside = |position| self.components.get(position).map_or(&[][..], |part: &Param| &part.components);
                let parts =
                    (0..).zip(values).map(|(position, value)| Value { value, components: inside(position), ..*self });
                match self.has_named_parts() {
                    true => serializer.collect_map(self.components.iter().map(|part| &part.name).zip(parts)),
                    false => serializer.collect_seq(parts),
                }
            }
            _ => match self.plain() {
                Plain::Flag(flag) => flag.serialize(serializer),
                Plain::Unsigned(number) => number.serialize(serializer),
                Plain::Signed(number) => number.serialize(serializer),
                Plain::Bytes(bytes) => const_hex::encode_prefixed(bytes).serialize(serializer),
                Plain::Text(text) => text.serialize(serializer),
            },
        }
    }
}

impl Plain<'_> {
    /// For a row that is being pushed.
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Flag(flag) => (*flag).into(),
            Self::Unsigned(number) => (*number).into(),
            Self::Signed(number) => number.cast_unsigned().into(),
            Self::Bytes(bytes) => Cell::Bytes(bytes),
            Self::Text(text) => Cell::Bytes(text.as_bytes()),
        }
    }
}
