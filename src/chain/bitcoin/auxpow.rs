//! Merged mining: the work is on another chain's block, whose coinbase names this one and pays nobody here.

use super::block::{Hash, Header, Place, Transactions, double_sha256};
use super::network::{Flavour, Network};
use crate::chain::reader::Reader;
use crate::pool::Fault;

const CHAIN_ID: u32 = 0x62;
const MARK: &[u8] = &[0xfa, 0xbe, b'm', b'm'];
const LONGEST_CHAIN_BRANCH: usize = 30;
/// Without the mark, a root that starts any later in the script could be one of two.
const LAST_UNMARKED_START: usize = 20;

/// The way from a leaf to the root of a merkle tree.
struct Branch<'a> {
    siblings: &'a [Hash],
    index: u32,
}

impl<'a> Branch<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let steps = reader.compact_size()?;
        Ok(Self { siblings: reader.take(steps.saturating_mul(32))?.as_chunks().0, index: reader.u32()? })
    }

    fn root(&self, leaf: Hash) -> Hash {
        let mut hash = leaf;
        let mut index = self.index;
        for sibling in self.siblings {
            hash = match index % 2 {
                0 => double_sha256(&[&hash, sibling]),
                _ => double_sha256(&[sibling, &hash]),
            };
            index /= 2;
        }
        hash
    }
}

/// The proof that follows a merge-mined header. It counts for nothing until [`Self::check`] has passed.
pub struct AuxPow<'a> {
    coinbase_id: Hash,
    script: &'a [u8],
    to_parent: Branch<'a>,
    /// Among the blocks of all chains that were mined with the parent.
    among_chains: Branch<'a>,
    pub parent: Header,
}

fn starts_of<'a>(part: &'a [u8], script: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    script.windows(part.len()).enumerate().filter(move |(_, window)| *window == part).map(|(start, _)| start)
}

impl<'a> AuxPow<'a> {
    /// `raw` is all that `reader` was made from.
    pub fn read(reader: &mut Reader<'a>, raw: &'a [u8]) -> Result<Self, Fault> {
        let mut coinbase = Transactions::default();
        coinbase.read_one(reader, raw, Flavour::Bitcoin, Place::InBlock)?;
        // The parent's hash, which no node checks.
        reader.take(32)?;
        Ok(Self {
            coinbase_id: coinbase.list[0].id,
            script: &raw[coinbase.inputs[0].script.clone()],
            to_parent: Branch::read(reader)?,
            among_chains: Branch::read(reader)?,
            parent: Header::read(reader)?,
        })
    }

    /// Whether the parent's work counts for this block, and for no other block of its chain.
    pub fn check(&self, header: &Header, network: &Network) -> Result<(), &'static str> {
        let require = |holds: bool, otherwise| holds.then_some(()).ok_or(otherwise);
        let own_id = header.version >> 16;
        let steps = self.among_chains.siblings.len();
        let is_testnet = network.difficulty.is_none() && !network.is_regtest();
        require(is_testnet || (own_id == CHAIN_ID && self.parent.version >> 16 != CHAIN_ID), "has a wrong chain id")?;
        require(steps <= LONGEST_CHAIN_BRANCH, "has too long a branch")?;
        let is_coinbase = self.to_parent.index == 0 && self.to_parent.root(self.coinbase_id) == self.parent.merkle_root;
        require(is_coinbase, "has a coinbase that is not its parent's")?;

        let mut root = self.among_chains.root(header.hash);
        root.reverse();
        let start = starts_of(&root, self.script).next().ok_or("does not name this block")?;
        let is_in_place = match starts_of(MARK, self.script).collect::<Vec<_>>()[..] {
            [] => start <= LAST_UNMARKED_START,
            [mark] => start == mark + MARK.len(),
            _ => false,
        };
        require(is_in_place, "could name two blocks")?;
        let mut after = Reader::new(&self.script[start + root.len()..]);
        let (size, nonce) = after.u32().ok().zip(after.u32().ok()).ok_or("lacks its size and nonce")?;
        let shuffle = |number: u32| number.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        let slot = shuffle(shuffle(nonce).wrapping_add(own_id)) % (1 << steps);
        require(size == 1 << steps && self.among_chains.index == slot, "has this block in the wrong place")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(version: u32) -> Header {
        Header::read(&mut Reader::new(&[&version.to_le_bytes()[..], &[0; 76]].concat())).unwrap()
    }

    #[test]
    fn one_parent_counts_for_one_block_of_the_chain() {
        let (ours, siblings) = (header(0x0062_0104), [[1; 32], [2; 32]]);
        // With the nonce 7, the chain's slot of four is the last.
        let verdict = |(before, size, index): (&[u8], u32, u32), parent_version, network| {
            let among_chains = Branch { siblings: &siblings, index };
            let root: Vec<_> = among_chains.root(ours.hash).into_iter().rev().collect();
            let script = [before, &root, &size.to_le_bytes(), &7_u32.to_le_bytes()].concat();
            let (to_parent, parent) = (Branch { siblings: &[], index: 0 }, header(parent_version));
            let auxpow = AuxPow { coinbase_id: parent.merkle_root, script: &script, to_parent, among_chains, parent };
            auxpow.check(&ours, Network::named(network).unwrap()).err()
        };
        let (twice, apart) = ([MARK, MARK].concat(), [MARK, &[0]].concat());
        for (proof, expected) in [
            ((MARK, 4, 3), None),
            ((&[0; 20], 4, 3), None),
            ((&[0; 21], 4, 3), Some("could name two blocks")),
            ((&twice, 4, 3), Some("could name two blocks")),
            ((&apart, 4, 3), Some("could name two blocks")),
            ((MARK, 8, 3), Some("has this block in the wrong place")),
            ((MARK, 4, 2), Some("has this block in the wrong place")),
        ] {
            assert_eq!(verdict(proof, 2, "dogecoin"), expected, "{proof:?}");
        }
        assert_eq!(verdict((MARK, 4, 3), 0x0062_0002, "dogecoin"), Some("has a wrong chain id"));
        assert_eq!(verdict((MARK, 4, 3), 0x0062_0002, "dogecoin-testnet"), None);
    }
}
