//! The plain values that pass between modules.

mod block;
mod denomination;
mod derived;
mod event;
mod fingerprint;
mod head;
mod height;
mod identity;
mod job;
mod memo;
mod message;
mod moment;
mod movement;
mod notice;
mod role;
#[cfg(test)]
pub mod sketch;
mod text;
mod transfer;
mod warning;

pub use block::{BlockHash, BlockId, Failure, Hashes, Header, Link};
pub use denomination::Denomination;
pub use derived::Derived;
pub use event::{Direction, Event, EventType, Stage};
pub use fingerprint::Fingerprint;
pub use head::ChainHead;
pub use height::{Height, Heights, MAX_HEIGHT, count, describe, overlap};
pub use identity::{Identity, StoredChain};
pub use job::JobId;
pub use memo::Memo;
pub use message::{Log, Message, MessageType};
pub use moment::Moment;
pub use movement::{Movement, Net, gain};
pub use notice::{Notice, NoticeType};
pub use role::Role;
pub use text::storable_text;
pub use transfer::{Address, Counterparty, Holding, HoldingId, Kind, NATIVE, Transfer};
pub use warning::{Concern, Warning};
