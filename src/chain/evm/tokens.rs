//! Token transfers in logs. Anyone can emit any log, so one that fits no standard exactly yields nothing.

use alloy_primitives::{Address, B256, U256, b256};

use crate::model::Kind;

const ERC20: Kind = Kind::new("erc20");
const ERC721: Kind = Kind::new("erc721");
const ERC1155: Kind = Kind::new("erc1155");

const TRANSFER: B256 = b256!("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");
const TRANSFER_SINGLE: B256 = b256!("c3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62");
const TRANSFER_BATCH: B256 = b256!("4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb");
const WRAP: B256 = b256!("e1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c");
const UNWRAP: B256 = b256!("7fcf532c15f0a6db0bd6d0e038bea71d30d808c7d98cb3bf7268a95bf5081b65");
/// `Deposit(address,address,uint256,uint256,uint256)` of Polygon's native coin.
const BRIDGE_DEPOSIT: B256 = b256!("4e2ca0515ed1aef1395f66b5303bb5d6f1bf9d61a353fa53f73f8ac9973fa9f6");
const ADDED_RECEIVER: B256 = b256!("3c798bbcf33115b42c728b8504cff11dd58736e9fa789f1cda2738db7d696b2a");
const MINT: B256 = b256!("0f6798a560793a54c3bcfe86a93cde1e73087d944c0ea20544137d4121396885");

/// The ABI's unit, big-endian.
type Word = [u8; 32];

/// An amount on its way between two accounts. In a log, the zero address stands for a mint or a burn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Payment {
    pub from: Address,
    pub to: Address,
    pub amount: U256,
}

/// What a log says has moved. Nothing here shows that its contract is a real token.
pub struct TokenLog<'a> {
    pub kind: Kind,
    pub from: Address,
    pub to: Address,
    /// Empty for ERC-20.
    ids: &'a [Word],
    /// Empty for ERC-721.
    amounts: &'a [Word],
    pub is_batch: bool,
}

impl<'a> TokenLog<'a> {
    /// `None` unless it is exactly a transfer of ERC-20, ERC-721 or ERC-1155.
    pub fn decode(topics: &'a [B256], data: &'a [u8]) -> Option<Self> {
        let (words, []) = data.as_chunks::<32>() else { return None };
        let log = |kind, from, to, ids, amounts| {
            let is_batch = topics[0] == TRANSFER_BATCH;
            Some(Self { kind, from: address(from)?, to: address(to)?, ids, amounts, is_batch })
        };
        match (topics, words) {
            ([TRANSFER, from, to], [_]) => log(ERC20, from, to, &[], words),
            ([TRANSFER, from, to, id], []) => log(ERC721, from, to, std::slice::from_ref(&id.0), &[]),
            ([TRANSFER_SINGLE, _operator, from, to], [_, _]) => log(ERC1155, from, to, &words[..1], &words[1..]),
            ([TRANSFER_BATCH, _operator, from, to], [ids, amounts, ..]) => {
                let (ids, amounts) = (array(words, ids)?, array(words, amounts)?);
                if ids.len() == amounts.len() { log(ERC1155, from, to, ids, amounts) } else { None }
            }
            _ => None,
        }
    }

    /// A wrapped coin's `Deposit` as a mint, or its `Withdrawal` as a burn.
    pub fn decode_wrap(topics: &[B256], data: &'a [u8]) -> Option<Self> {
        let (amounts @ [_], []) = data.as_chunks::<32>() else { return None };
        let (from, to) = match topics {
            [WRAP, owner] => (Address::ZERO, address(owner)?),
            [UNWRAP, owner] => (address(owner)?, Address::ZERO),
            _ => return None,
        };
        Some(Self { kind: ERC20, from, to, ids: &[], amounts, is_batch: false })
    }

    /// The `Mint` of Mantle's ether.
    pub fn decode_mint(topics: &[B256], data: &'a [u8]) -> Option<Self> {
        let ([MINT, owner], (amounts @ [_], [])) = (topics, data.as_chunks::<32>()) else { return None };
        Some(Self { kind: ERC20, from: Address::ZERO, to: address(owner)?, ids: &[], amounts, is_batch: false })
    }

    /// A `Transfer` with no indexed argument. Early NFTs log the same, so the token must be known to have amounts.
    pub fn decode_unindexed(topics: &[B256], data: &'a [u8]) -> Option<Self> {
        let ([TRANSFER], ([from, to, amount], [])) = (topics, data.as_chunks::<32>()) else { return None };
        let (from, to) = (address(&from.into())?, address(&to.into())?);
        Some(Self { kind: ERC20, from, to, ids: &[], amounts: std::slice::from_ref(amount), is_batch: false })
    }

    /// The log as one payment, of its first item. `None` for an empty batch.
    pub fn payment(&self) -> Option<Payment> {
        let (_, amount) = self.items().next()?;
        Some(Payment { from: self.from, to: self.to, amount })
    }

    /// Each token id with its amount.
    pub fn items(&self) -> impl Iterator<Item = (Option<U256>, U256)> {
        let number = |word: &Word| U256::from_be_bytes(*word);
        let item = move |i| (self.ids.get(i).map(number), self.amounts.get(i).map_or(U256::ONE, number));
        (0..self.ids.len().max(self.amounts.len())).map(item)
    }
}

/// Coins that a bridge has made for an account.
pub struct Minted {
    pub to: Address,
    pub amount: U256,
}

/// Everything in a `Transfer` of any shape that could be an address.
pub fn possible_parties(topics: &[B256], data: &[u8]) -> Vec<Address> {
    let [TRANSFER, indexed @ ..] = topics else { return Vec::new() };
    let words = indexed.iter().copied().chain(data.as_chunks::<32>().0.iter().map(B256::from));
    words.filter_map(|word| address(&word)).collect()
}

/// Native coin that came over Polygon's bridge. `None` for any other log.
pub fn bridge_deposit(topics: &[B256], data: &[u8]) -> Option<Minted> {
    let [BRIDGE_DEPOSIT, _token, to] = topics else { return None };
    Some(Minted { to: address(to)?, amount: U256::from_be_bytes(*data.first_chunk::<32>()?) })
}

/// The xDAI that Gnosis mints for its bridge. `None` for any other log.
pub fn added_receiver(topics: &[B256], data: &[u8]) -> Option<Minted> {
    let [ADDED_RECEIVER, to, _bridge] = topics else { return None };
    Some(Minted { to: address(to)?, amount: U256::from_be_bytes::<32>(data.try_into().ok()?) })
}

fn address(topic: &B256) -> Option<Address> {
    (topic[..12] == [0; 12]).then(|| Address::from_word(*topic))
}

fn array<'a>(words: &'a [Word], offset: &Word) -> Option<&'a [Word]> {
    let size = |word: &Word| usize::try_from(U256::from_be_bytes(*word)).ok();
    let offset = size(offset).filter(|offset| offset % 32 == 0)?;
    let (length, items) = words.get(offset / 32..)?.split_first()?;
    items.get(..size(length)?)
}

#[cfg(test)]
mod tests {
    use alloy_primitives::keccak256;

    use super::*;

    fn items(topics: &[B256], words: &[u64]) -> Option<Vec<(Option<u64>, u64)>> {
        let data: Vec<u8> = words.iter().flat_map(|word| U256::from(*word).to_be_bytes::<32>()).collect();
        let log = TokenLog::decode(topics, &data)?;
        assert_eq!((log.from, log.to), (Address::with_last_byte(1), Address::with_last_byte(2)));
        Some(log.items().map(|(id, amount)| (id.map(|id| id.to()), amount.to())).collect())
    }

    #[test]
    fn topics_are_the_hashes_of_their_signatures() {
        assert_eq!(TRANSFER, keccak256("Transfer(address,address,uint256)"));
        assert_eq!(TRANSFER_SINGLE, keccak256("TransferSingle(address,address,address,uint256,uint256)"));
        assert_eq!(TRANSFER_BATCH, keccak256("TransferBatch(address,address,address,uint256[],uint256[])"));
        assert_eq!([WRAP, UNWRAP], ["Deposit(address,uint256)", "Withdrawal(address,uint256)"].map(keccak256));
        assert_eq!(
            [ADDED_RECEIVER, MINT],
            ["AddedReceiver(uint256,address,address)", "Mint(address,uint256)"].map(keccak256)
        );
        assert_eq!(BRIDGE_DEPOSIT, keccak256("Deposit(address,address,uint256,uint256,uint256)"));
    }

    #[test]
    fn only_logs_of_an_exact_shape_yield_transfers() {
        let [from, to, other] = [1, 2, 9].map(B256::with_last_byte);
        let batch = [TRANSFER_BATCH, other, from, to];
        assert_eq!(items(&[TRANSFER, from, to], &[5]), Some(vec![(None, 5)]));
        assert_eq!(items(&[TRANSFER, from, to, other], &[]), Some(vec![(Some(9), 1)]));
        assert_eq!(items(&[TRANSFER_SINGLE, other, from, to], &[7, 3]), Some(vec![(Some(7), 3)]));
        assert_eq!(items(&batch, &[64, 160, 2, 8, 9, 2, 50, 60]), Some(vec![(Some(8), 50), (Some(9), 60)]));
        for (topics, words) in [
            (&[][..], &[5][..]),
            (&[TRANSFER], &[1, 2, 5]),
            (&[TRANSFER, from, to], &[]),
            (&[TRANSFER, from, B256::repeat_byte(2)], &[5]),
            (&batch, &[64, 160, 2, 8, 9, 1, 50]),
            (&batch, &[64, 64, u64::MAX]),
            (&batch, &[u64::MAX - 31, 64, 0]),
        ] {
            assert_eq!(items(topics, words), None, "{words:?}");
        }
    }
}
