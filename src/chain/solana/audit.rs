//! What a scan has met that stops no block, but may hide deposits.

use super::changes::TokenAccount;
use crate::chain::Warnings;
use crate::mention::Setting;
use crate::model::{Concern, Height, Warning};
use crate::pool::{EndpointId, Pool};

pub const HOW_TO_SHOW_MEMOS: &str = "use a node that has the flag enable-extended-tx-metadata-storage";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    ExcessFees(EndpointId),
    HiddenMemos,
    OwnerlessTokens,
    WatchedTokenAccount,
}

/// The warnings of one chain.
#[derive(Default)]
pub struct Audit(Warnings<Subject>);

impl Audit {
    /// It is no fault, since the rule for fees changes from time to time.
    pub fn excess_fees(&self, pool: &Pool, endpoint: EndpointId, slot: Height) {
        self.0.raise(Subject::ExcessFees(endpoint), || Warning {
            concern: Concern::Missed,
            cause: format!(
                "endpoint {} gives blocks whose fee reward is more than their transactions paid, first that of slot \
                 {slot}, so it may be leaving transactions out",
                pool.label(endpoint)
            ),
            next_step: format!(
                "rescan what it has served with another node, or use {}; if all nodes do so, the chain's rule has changed",
                Setting::Quorum
            ),
        });
    }

    pub fn hidden_memos(&self, slot: Height) {
        self.0.raise(Subject::HiddenMemos, || Warning {
            concern: Concern::Missed,
            cause: format!(
                "an endpoint records no inner instructions, so a memo that a program has written does not show, and \
                 from slot {slot} on a deposit may lack its label"
            ),
            next_step: HOW_TO_SHOW_MEMOS.to_owned(),
        });
    }

    pub fn ownerless_tokens(&self, slot: Height) {
        self.0.raise(Subject::OwnerlessTokens, || Warning {
            concern: Concern::Missed,
            cause: format!(
                "blocks as old as slot {slot} name no owner of a token account, so only their SOL is reported"
            ),
            next_step: "take the tokens of those blocks from another source".to_owned(),
        });
    }

    /// Wallets show a token account's address, and it looks like any other.
    pub fn watched_token_account(&self, TokenAccount { key, owner }: &TokenAccount, slot: Height) {
        self.0.raise(Subject::WatchedTokenAccount, || Warning {
            concern: Concern::Missed,
            cause: format!("the watched address {key} is a token account, whose tokens count for its owner {owner}"),
            next_step: format!(
                "watch its owner instead, since slot {slot} or before, and so for any other token account"
            ),
        });
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.0.all()
    }
}
