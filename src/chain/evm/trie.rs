//! The root of the trie that maps each index to a value. The leaves, which hold nearly all bytes, are hashed at once.

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{EMPTY_STRING_CODE, Encodable, Header};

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
    root_and_hashes(values, &[]).0
}

/// The same, with a hash for each of `others`. A long value and its leaf then take two lanes at the same time.
pub fn root_and_hashes(values: &[&[u8]], others: &[&[u8]]) -> (B256, Vec<B256>) {
    // In RLP, 0 sorts between 127 and 128.
    let order = (1..128).chain([0]).chain(128..values.len()).filter(|index| *index < values.len());
    let (keys, values): (Vec<_>, Vec<_>) = order.map(|index| (Key::new(index), values[index])).unzip();
    let mut rlp = Rlp::with_capacity(values.iter().map(|value| value.len() + 24).sum());
    let mut ranges = Vec::with_capacity(keys.len());
    for (i, (key, value)) in keys.iter().zip(values).enumerate() {
        let neighbours = [i.checked_sub(1), Some(i + 1)].into_iter().filter_map(|i| keys.get(i?));
        let depth = neighbours.map(|other| key.shared_with(other) + 1).max().unwrap_or(0);
        let start = rlp.bytes.len();
        let path = Path::new(&key.nibbles[depth..key.length], true);
        // With its length known, the value is copied once.
        Header { list: true, payload_length: path.bytes().length() + value.length() }.encode(&mut rlp.bytes);
        rlp.string(path.bytes()).string(value);
        ranges.push(start..rlp.bytes.len());
    }
    let nodes: Vec<_> = ranges.into_iter().map(|range| &rlp.bytes[range]).collect();
    let mut hashes = hash_all(&[&nodes, others].concat());
    let of_others = hashes.split_off(nodes.len());
    let leaves = keys.iter().zip(&nodes).zip(hashes).map(|((key, node), hash)| Leaf { key, node, hash });
    let root = match &leaves.collect::<Vec<_>>()[..] {
        [] => keccak256([EMPTY_STRING_CODE]),
        [only] => only.hash,
        leaves => keccak256(inner_node(leaves, 0)),
    };
    (root, of_others)
}

/// Nibbles as a node holds them: after a flag, two in a byte.
struct Path {
    packed: [u8; 10],
    length: usize,
}

impl Path {
    fn new(nibbles: &[u8], is_leaf: bool) -> Self {
        let (odd, pairs) = nibbles.split_at(nibbles.len() % 2);
        let mut packed = [0; 10];
        packed[0] = u8::from(is_leaf) << 5 | odd.first().map_or(0, |nibble| 0x10 | nibble);
        packed[1..].iter_mut().zip(pairs.chunks(2)).for_each(|(byte, pair)| *byte = pair[0] << 4 | pair[1]);
        Self { packed, length: 1 + pairs.len() / 2 }
    }

    fn bytes(&self) -> &[u8] {
        &self.packed[..self.length]
    }
}

/// The extension or branch above two or more leaves whose keys agree up to `depth`.
fn inner_node(leaves: &[Leaf], depth: usize) -> Vec<u8> {
    let mut rlp = Rlp::with_capacity(544);
    let shared = leaves[0].key.shared_with(leaves[leaves.len() - 1].key);
    if shared > depth {
        rlp.string(Path::new(&leaves[0].key.nibbles[depth..shared], false).bytes());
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
