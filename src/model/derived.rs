//! What an address is to the wallet that it was derived from.

use super::{Height, Role};

/// One derived address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derived {
    /// Such as `0/17`.
    pub derivation: String,
    /// It lies beyond the window: it is ours, but makes no event yet.
    pub is_ahead: bool,
    pub is_change: bool,
    pub wallet_role: Role,
    /// The wallet is reported from this block on.
    pub since: Height,
}

impl Derived {
    /// That of the address, unless it has been given its own.
    pub fn role(&self) -> Role {
        if self.is_change { Role::Treasury } else { self.wallet_role }
    }
}
