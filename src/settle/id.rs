//! Event ids. They follow from what happened and from nothing else, so a restored or rebuilt store gives the same ones.

use sha2::{Digest, Sha256};

use crate::model::Event;

/// Stands for an event's type and block, which is all that tells apart the events of one deposit or withdrawal.
pub type Tag = [u8; 8];

/// Equal for two events of one transfer exactly if one repeats the other.
pub fn tag(event: &Event) -> Tag {
    let digest = Sha256::digest(format!("{} {}", String::from(event.r#type), event.block_hash));
    std::array::from_fn(|index| digest[index])
}

/// `earlier` has a tag for each event that the same deposit or withdrawal has had.
pub fn id(event: &Event, earlier: &[Tag]) -> String {
    let own = tag(event);
    let repeats = earlier.iter().filter(|tag| **tag == own).count();
    let Event { chain, transfer_id, r#type, block_hash, .. } = event;
    let digest = Sha256::digest(format!("{chain} {transfer_id} {} {block_hash} {repeats}", String::from(*r#type)));
    format!("evt_{}", const_hex::encode(&digest[..16]))
}
