//! What the tests and the benchmarks add to the demo's node: more faults, limits, and a way to steer and question it.

pub mod provider;
pub mod server;
#[cfg(test)]
mod simulated;
mod state;
pub mod view;
