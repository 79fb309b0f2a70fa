#![doc = include_str!("../docs/library.md")]
#![warn(missing_docs)]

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
mod library;
mod mention;
mod model;
mod pool;
mod redact;
mod relay;
mod runtime;
mod scanner;
mod secret;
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
pub use library::{Cursor, DemoChain, Entry, Error, ErrorKind, Events, Scan, Settings, Store, WatchList};
pub use model::{BlockHash, Direction, Event, EventType, Role, Stage};
