//! The root of the trie that maps each index to a value. The leaves, which hold nearly all bytes, are hashed at once.

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{EMPTY_STRING_CODE, Encodable};

use super::keccak::hash_all;
use super::rlp::Rlp;

/// The nibbles of an index's RLP.
struct Key {
    nibbles: [u8; 18],
    length: usize,
}

impl Key {
    fn new(index: usize) -> Self {
        let mut bytes = [0; 9];
        index.encode(&mut &mut bytes[..]);
        Self { nibbles: std::array::from_fn(|i| (bytes[i / 2] >> (4 - i % 2 * 4)) & 15), length: 2 * index.length() }
    }

    fn shared_with(&self, other: &Self) -> usize {
        self.nibbles.iter().zip(&other.nibbles).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

/// A value's encoded node, with the hash of that.
struct Leaf<'a> {
    key: &'a Key,
    node: &'a [u8],
    hash: B256,
}

/// The root that a header holds for these encoded transactions, receipts or withdrawals.
pub fn ordered_root(values: &[&[u8]]) -> B256 {
    // In RLP, 0 sorts between 127 and 128.
    let order = (1..128).chain([0]).chain(128..values.len()).filter(|index| *index < values.len());
    let (keys, values): (Vec<_>, Vec<_>) = order.map(|index| (Key::new(index), values[index])).unzip();
    let mut rlp = Rlp::with_capacity(values.iter().map(|value| value.len() + 24).sum());
    let mut ranges = Vec::with_capacity(keys.len());
    for (i, (key, value)) in keys.iter().zip(values).enumerate() {
        let neighbours = [i.checked_sub(1), Some(i + 1)].into_iter().filter_map(|i| keys.get(i?));
        let depth = neighbours.map(|other| key.shared_with(other) + 1).max().unwrap_or(0);
        let start = rlp.bytes.len();
        write_path(&mut rlp, &key.nibbles[depth..key.length], true);
        rlp.string(value).close_list(start);
        ranges.push(start..rlp.bytes.len());
    }
    let nodes: Vec<_> = ranges.into_iter().map(|range| &rlp.bytes[range]).collect();
    let leaves = keys.iter().zip(&nodes).zip(hash_all(&nodes)).map(|((key, node), hash)| Leaf { key, node, hash });
    match &leaves.collect::<Vec<_>>()[..] {
        [] => keccak256([EMPTY_STRING_CODE]),
        [only] => only.hash,
        leaves => keccak256(inner_node(leaves, 0)),
    }
}

fn write_path(rlp: &mut Rlp, nibbles: &[u8], is_leaf: bool) {
    let (odd, pairs) = nibbles.split_at(nibbles.len() % 2);
    let mut path = [0; 10];
    path[0] = u8::from(is_leaf) << 5 | odd.first().map_or(0, |nibble| 0x10 | nibble);
    path[1..].iter_mut().zip(pairs.chunks(2)).for_each(|(byte, pair)| *byte = pair[0] << 4 | pair[1]);
    rlp.string(&path[..=pairs.len() / 2]);
}

/// The extension or branch above two or more leaves whose keys agree up to `depth`.
fn inner_node(leaves: &[Leaf], depth: usize) -> Vec<u8> {
    let mut rlp = Rlp::with_capacity(544);
    let shared = leaves[0].key.shared_with(leaves[leaves.len() - 1].key);
    if shared > depth {
        write_path(&mut rlp, &leaves[0].key.nibbles[depth..shared], false);
        refer(&mut rlp, leaves, shared);
    } else {
        let mut rest = leaves;
        for nibble in 0..=16 {
            let (below, others) = rest.split_at(rest.partition_point(|leaf| leaf.key.nibbles[depth] == nibble));
            refer(&mut rlp, below, depth + 1);
            rest = others;
        }
    }
    rlp.close_list(0);
    rlp.bytes
}

/// A node shorter than a hash stands in its parent as it is.
fn refer(rlp: &mut Rlp, leaves: &[Leaf], depth: usize) {
    match leaves {
        [] => rlp.bytes.push(EMPTY_STRING_CODE),
        [leaf] if leaf.node.len() < 32 => rlp.bytes.extend(leaf.node),
        [leaf] => leaf.hash.encode(&mut rlp.bytes),
        _ => match inner_node(leaves, depth) {
            node if node.len() < 32 => rlp.bytes.extend(node),
            node => keccak256(node).encode(&mut rlp.bytes),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_trie_agrees_with_the_reference() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in (0..20).chain(126..132).chain([145, 255, 256, 257, 258, 300, 4100]) {
            for longest in [2, 40, 300] {
                let value = |_| (0..rng.usize(1..longest)).map(|_| rng.u8(..)).collect();
                let values: Vec<Vec<u8>> = (0..count).map(value).collect();
                let slices: Vec<_> = values.iter().map(Vec::as_slice).collect();
                assert_eq!(ordered_root(&slices), alloy_trie::root::ordered_trie_root_encoded(&values), "{count}");
            }
        }
    }
}
