//! A small EVM chain with true signatures, hashes and roots, served by a node that can be slow, fail and lie.
//!
//! The demo, the tests and the benchmark all read it. It shares no encoder with the code that verifies it.

mod chain;
mod faults;
mod json;
mod node;
mod server;
mod traffic;

pub use self::chain::Shape;
#[cfg(test)]
pub use self::faults::{Faults, Provider};
pub use self::node::Node;
pub use self::server::serve;
#[cfg(feature = "test-node")]
pub use self::server::{NodeArgs, serve_for_tests};
#[cfg(test)]
pub use self::traffic::Payment;
pub use self::traffic::{TOKEN, watched};
