//! Short ways to write chains in tests. A hash is a digit for the height and a letter for the fork, such as `5a`.

use super::{BlockHash, BlockId, Hashes, Link};

pub fn id(hash: &str) -> BlockId {
    BlockId { height: hash[..1].parse().unwrap(), hash: BlockHash::new(hash) }
}

pub fn link(hash: &str, parent: &str) -> Link {
    Link { height: id(hash).height, hash: BlockHash::new(hash), parent: BlockHash::new(parent) }
}

/// From hashes with spaces between them.
pub fn hashes(list: &str) -> Hashes {
    list.split_whitespace().map(id).map(|block| (block.height, block.hash)).collect()
}
