//! The notice: a hint of a deposit, which is never a reason to credit.

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use strum::{Display, EnumString};
use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::{Event, Message, MessageType};

/// An event's fields that a payment has only once it is mined.
const OF_BLOCK: [(&str, Type); 3] =
    [("block_number", Type::Integer), ("block_hash", Type::String), ("timestamp", Type::Integer)];

/// What a notice tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum NoticeType {
    #[strum(serialize = "deposit.pending")]
    Pending,
    #[strum(serialize = "deposit.dropped")]
    Dropped,
    #[strum(serialize = "deposit.depth")]
    Depth,
}

/// The fields that a notice has beside an event's.
#[derive(Default, Serialize, ToSchema)]
struct Particulars {
    /// On `deposit.pending`: its sender can replace it by one that pays someone else.
    replaceable: Option<bool>,
    /// On `deposit.dropped`: the hash of the transaction that has taken its place. Null if it was evicted.
    replaced_by: Option<String>,
    /// On `deposit.depth`: the number of blocks that it has reached, its own included.
    confirmations: Option<u64>,
    /// When the notice was written, in Unix seconds.
    noticed_at: i64,
}

/// One that has no `seq` yet.
pub struct Notice {
    r#type: NoticeType,
    deposit: Event,
    particulars: Particulars,
}

impl Notice {
    /// The deposit waits to be mined.
    pub fn pending(deposit: Event, replaceable: bool) -> Self {
        let particulars = Particulars { replaceable: Some(replaceable), ..Particulars::default() };
        Self { r#type: NoticeType::Pending, deposit, particulars }
    }

    /// It waits no more, and was not mined.
    pub fn dropped(deposit: Event, replaced_by: Option<String>) -> Self {
        Self {
            r#type: NoticeType::Dropped,
            deposit,
            particulars: Particulars { replaced_by, ..Particulars::default() },
        }
    }

    /// Its block, which is not final, has so many confirmations.
    pub fn depth(deposit: Event, confirmations: u64) -> Self {
        let particulars = Particulars { confirmations: Some(confirmations), ..Particulars::default() };
        Self { r#type: NoticeType::Depth, deposit, particulars }
    }

    /// What it is about.
    pub fn deposit(&self) -> &Event {
        &self.deposit
    }

    /// As every reader gets it. `now` is in Unix milliseconds.
    pub fn numbered(self, seq: u64, now: i64) -> Message {
        let Self { r#type, deposit, particulars } = self;
        let digest = Sha256::digest(format!("{} {type} {seq} {now}", deposit.transfer_id));
        let id = format!("ntc_{}", const_hex::encode(&digest[..16]));
        let mut fields = json!(deposit);
        if r#type != NoticeType::Depth {
            OF_BLOCK.iter().for_each(|(name, _)| fields[name] = Value::Null);
        }
        let own = [
            json!({ "seq": seq, "id": id, "type": r#type.to_string() }),
            json!(Particulars { noticed_at: now / 1000, ..particulars }),
        ];
        for (name, value) in own.iter().filter_map(Value::as_object).flatten() {
            fields[name] = value.clone();
        }
        let Event { chain, address, .. } = deposit;
        Message { seq, id, r#type: MessageType::Notice(r#type), chain, address, json: fields.to_string() }
    }
}

impl ToSchema for Notice {}

impl PartialSchema for Notice {
    fn schema() -> RefOr<Schema> {
        let [RefOr::T(Schema::Object(mut notice)), RefOr::T(Schema::Object(own))] =
            [Event::schema(), Particulars::schema()]
        else {
            unreachable!("the schema of a struct is an object")
        };
        let field =
            |kind: SchemaType, text| RefOr::from(ObjectBuilder::new().schema_type(kind).description(Some(text)));
        for (name, kind) in OF_BLOCK {
            notice
                .properties
                .insert(name.to_owned(), field([kind, Type::Null].into_iter().collect(), "Null unless it is mined."));
        }
        let types = "`deposit.pending`, `deposit.dropped` or `deposit.depth`.";
        notice.properties.insert("type".to_owned(), field(Type::String.into(), types));
        notice.properties.extend(own.properties);
        notice.description =
            Some("A hint of a deposit, never a reason to credit. Its `seq` is its own log's.".to_owned());
        notice.into()
    }
}
