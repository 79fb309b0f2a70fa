//! chaintap is a program. Its interface is the command line, the config file, the HTTP API, the tables and the files;
//! these modules are internal. `ARCHITECTURE.md` is the map.

mod abi;
mod api;
mod backlog;
mod books;
mod chain;
mod channel;
mod cli;
mod config;
mod dataset;
mod demo;
mod engine;
mod error;
mod extract;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod job;
mod mention;
mod model;
mod pool;
mod redact;
mod relay;
mod runtime;
mod scanner;
mod settle;
mod signal;
#[cfg(test)]
mod simulation;
mod statement;
mod status;
mod store;
mod terminal;
mod textfile;
mod watch;

#[doc(hidden)]
pub use cli::main;
