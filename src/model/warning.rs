//! What a scan has met that stops nothing, but that its operator should know.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What is at stake. Alerts match on its words, so they never change.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    #[strum(serialize = "transfers are not proved")]
    Unproved,
    #[strum(serialize = "transfers may be missed")]
    Missed,
}

/// It stands until its worker is restarted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub concern: Concern,
    pub cause: String,
    pub next_step: String,
}
