//! One event whose declaration has been checked, so that decoding it takes bounded memory and stack.

use alloy_dyn_abi::{DynSolEvent, DynSolType, Specifier};
use alloy_json_abi::{EventParam, Param};
use alloy_primitives::B256;

use super::fit::footprint;
use crate::redact::excerpt;

const MOST_ARGUMENTS: usize = 100;
/// The library decodes no deeper.
const MOST_NESTING: usize = 7;
/// Arrays of a fixed length are built before a log is looked at.
const MOST_FIXED_VALUES: usize = 10_000;

/// All that a log tells of its event: its first topic, and how many it has.
pub type Key = (B256, usize);

/// It is not anonymous.
pub struct Event {
    declared: alloy_json_abi::Event,
    /// One for each argument.
    types: Vec<DynSolType>,
    pub decoder: DynSolEvent,
    pub selector: B256,
}

/// How deep arrays and tuples lie within one another.
fn nesting(kind: &str, components: &[Param]) -> usize {
    let inside = components.iter().map(|part| 1 + nesting(&part.ty, &part.components)).max();
    kind.matches(['[', '(']).count() + inside.unwrap_or(0)
}

fn has_empty_part(kind: &DynSolType) -> bool {
    match kind {
        DynSolType::Tuple(parts) => parts.is_empty() || parts.iter().any(has_empty_part),
        DynSolType::Array(item) | DynSolType::FixedArray(item, _) => has_empty_part(item),
        _ => false,
    }
}

fn type_of(argument: &EventParam) -> Result<DynSolType, String> {
    if nesting(&argument.ty, &argument.components) > MOST_NESTING {
        return Err(format!("nests arrays and tuples more than {MOST_NESTING} deep"));
    }
    // The library would take any name with a dot for an enum.
    match argument.resolve().ok().filter(|_| !argument.selector_type().contains('.')) {
        Some(kind) if has_empty_part(&kind) => Err("has a tuple with nothing in it".to_owned()),
        Some(kind) => Ok(kind),
        None => Err(format!(
            "has a type that no ABI has, in {}; write a struct as a tuple, an enum as uint8 and a contract as address",
            excerpt(&argument.selector_type())
        )),
    }
}

impl Event {
    /// It fails with what is wrong with the declaration.
    pub fn new(declared: alloy_json_abi::Event) -> Result<Self, String> {
        if !alloy_json_abi::parser::is_valid_identifier(&declared.name) {
            return Err("an event's name takes letters, digits, _ and $".to_owned());
        }
        let name = excerpt(&declared.name);
        if declared.inputs.len() > MOST_ARGUMENTS {
            return Err(format!("{name} has more than {MOST_ARGUMENTS} arguments"));
        }
        let resolve =
            |(number, argument)| type_of(argument).map_err(|why| format!("argument {number} of {name} {why}"));
        let types = (1..).zip(&declared.inputs).map(resolve).collect::<Result<Vec<_>, _>>()?;
        if types.iter().map(footprint).fold(0, usize::saturating_add) > MOST_FIXED_VALUES {
            return Err(format!("the arrays of {name} hold more than {MOST_FIXED_VALUES} values"));
        }
        // Parsing writes `uint` as `uint256`, which is what the topic is a hash of.
        let selector =
            alloy_json_abi::Event::parse(&declared.signature()).map_or(declared.selector(), |e| e.selector());
        let of_kind = |is_indexed| {
            let arguments = declared.inputs.iter().zip(&types);
            arguments.filter(|(argument, _)| argument.indexed == is_indexed).map(|(_, kind)| kind.clone()).collect()
        };
        let decoder = DynSolEvent::new(Some(selector), of_kind(true), DynSolType::Tuple(of_kind(false)));
        let decoder = decoder.ok_or_else(|| format!("{name} has more than three indexed arguments"))?;
        Ok(Self { declared, types, decoder, selector })
    }

    /// Several events may share it.
    pub fn name(&self) -> &str {
        &self.declared.name
    }

    /// As Solidity has it, with the names of its arguments.
    pub fn declaration(&self) -> String {
        self.declared.full_signature()
    }

    /// That of each of its logs.
    pub fn key(&self) -> Key {
        (self.selector, self.declared.num_topics())
    }

    /// In the order of their declaration.
    pub fn arguments(&self) -> impl Iterator<Item = (&EventParam, &DynSolType)> {
        self.declared.inputs.iter().zip(&self.types)
    }

    /// For each argument, whether it is a topic.
    pub fn indexed(&self) -> impl Iterator<Item = bool> {
        self.declared.inputs.iter().map(|argument| argument.indexed)
    }
}
