//! A small EVM chain with true signatures, hashes and roots, served by a node that can be slow, fail and lie.
//!
//! It shares no encoder with the code that verifies it. What only the tests and the benchmarks need is in `test_node`,
//! which the product leaves out.

mod chain;
mod json;
mod mishaps;
mod node;
mod server;
#[cfg(feature = "test-node")]
mod test_node;
mod traffic;

pub use self::chain::Shape;
pub use self::node::Node;
pub use self::server::{Endpoints, Server, serve};
#[cfg(test)]
pub use self::test_node::provider::{Faults, Provider};
#[cfg(feature = "test-node")]
pub use self::test_node::server::{NodeArgs, serve_for_tests};
#[cfg(test)]
pub use self::traffic::Payment;
pub use self::traffic::{NFT, TOKEN, watched};
