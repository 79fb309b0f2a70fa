//! What a transaction does. Tron calls that its contract, whether or not any code runs.

use std::fmt::{self, Display, Formatter};

use super::Hash;
use super::account::Account;
use super::protobuf::Message;
use super::token::Token;
use crate::pool::Fault;

/// It displays as the protocol's name for it, or as its number if it is newer than this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContractType(i32);

const TRANSFER: ContractType = ContractType(1);
const TRANSFER_ASSET: ContractType = ContractType(2);
const PARTICIPATE_ASSET_ISSUE: ContractType = ContractType(9);
const ACCOUNT_UPDATE: ContractType = ContractType(10);
const FREEZE_BALANCE: ContractType = ContractType(11);
const SET_ACCOUNT_ID: ContractType = ContractType(19);
const CREATE_SMART_CONTRACT: ContractType = ContractType(30);
const TRIGGER_SMART_CONTRACT: ContractType = ContractType(31);
const FREEZE_BALANCE_V2: ContractType = ContractType(54);

/// Without the `Contract` in which each ends.
const NAMES: &[(i32, &str)] = &[
    (0, "AccountCreate"),
    (1, "Transfer"),
    (2, "TransferAsset"),
    (3, "VoteAsset"),
    (4, "VoteWitness"),
    (5, "WitnessCreate"),
    (6, "AssetIssue"),
    (8, "WitnessUpdate"),
    (9, "ParticipateAssetIssue"),
    (10, "AccountUpdate"),
    (11, "FreezeBalance"),
    (12, "UnfreezeBalance"),
    (13, "WithdrawBalance"),
    (14, "UnfreezeAsset"),
    (15, "UpdateAsset"),
    (16, "ProposalCreate"),
    (17, "ProposalApprove"),
    (18, "ProposalDelete"),
    (19, "SetAccountId"),
    (30, "CreateSmart"),
    (31, "TriggerSmart"),
    (33, "UpdateSetting"),
    (41, "ExchangeCreate"),
    (42, "ExchangeInject"),
    (43, "ExchangeWithdraw"),
    (44, "ExchangeTransaction"),
    (45, "UpdateEnergyLimit"),
    (46, "AccountPermissionUpdate"),
    (48, "ClearABI"),
    (49, "UpdateBrokerage"),
    (51, "ShieldedTransfer"),
    (52, "MarketSellAsset"),
    (53, "MarketCancelOrder"),
    (54, "FreezeBalanceV2"),
    (55, "UnfreezeBalanceV2"),
    (56, "WithdrawExpireUnfreeze"),
    (57, "DelegateResource"),
    (58, "UnDelegateResource"),
    (59, "CancelAllUnfreezeV2"),
];

impl ContractType {
    /// Only these can fail and still be in a block, and only these have logs.
    pub fn runs_code(self) -> bool {
        matches!(self, CREATE_SMART_CONTRACT | TRIGGER_SMART_CONTRACT)
    }

    /// Whether its recipient exists only if it succeeds.
    pub fn creates(self) -> bool {
        self == CREATE_SMART_CONTRACT
    }
}

impl Display for ContractType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(number, _)| *number == self.0) {
            Some((_, name)) => write!(f, "{name}Contract"),
            None => self.0.fmt(f),
        }
    }
}

/// What it pays if it succeeds. Staking, votes and orders name amounts too, and here pay nothing.
pub struct Contract {
    pub r#type: ContractType,
    pub owner: Option<Account>,
    /// Who is paid, or the contract that is called or created.
    pub recipient: Option<Account>,
    /// In sun.
    pub trx: u64,
    /// The sun that leave its owner's balance for its stake.
    pub staked: u64,
    /// Its amount is above zero.
    pub tokens: Option<(Token, u64)>,
    /// A call's data.
    pub input: Box<[u8]>,
}

/// Early nodes let a call with a negative value pass, and moved nothing.
pub fn amount(value: i64) -> u64 {
    value.try_into().unwrap_or(0)
}

impl Contract {
    /// Goes by the type, since the same field has another number in each.
    pub fn decode(encoded: &[u8], tx_id: &Hash, has_token_ids: bool) -> Result<Self, Fault> {
        let r#type = ContractType(Message::parse(encoded)?.numbers[1] as i32);
        let parameter = Message::within(encoded, 2)?.bytes[2];
        let Message { numbers, bytes } = Message::parse(parameter)?;
        let account = |field: usize| Account::from_bytes(bytes[field]);
        let tokens = |token, value| Some((token, amount(value))).filter(|(_, amount)| *amount > 0);
        let numbered = |id: i64, value| tokens(Token::Id(amount(id)), value);

        let owner = account(if matches!(r#type, TRANSFER_ASSET | ACCOUNT_UPDATE | SET_ACCOUNT_ID) { 2 } else { 1 });
        let idle = Self { r#type, owner, recipient: None, trx: 0, staked: 0, tokens: None, input: Box::default() };
        Ok(match r#type {
            TRANSFER => Self { recipient: account(2), trx: amount(numbers[3]), ..idle },
            TRANSFER_ASSET => {
                Self { recipient: account(3), tokens: tokens(Token::read(bytes[1], has_token_ids), numbers[4]), ..idle }
            }
            PARTICIPATE_ASSET_ISSUE => Self { recipient: account(2), trx: amount(numbers[4]), ..idle },
            CREATE_SMART_CONTRACT => Self {
                recipient: owner.map(|owner| owner.creation(tx_id)),
                trx: amount(Message::within(parameter, 2)?.numbers[5]),
                tokens: numbered(numbers[4], numbers[3]),
                ..idle
            },
            TRIGGER_SMART_CONTRACT => Self {
                recipient: account(2),
                trx: amount(numbers[3]),
                tokens: numbered(numbers[6], numbers[5]),
                input: bytes[4].into(),
                ..idle
            },
            FREEZE_BALANCE | FREEZE_BALANCE_V2 => Self { staked: amount(numbers[2]), ..idle },
            _ => idle,
        })
    }
}
