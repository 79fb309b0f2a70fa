//! Tests of the binary, as its users run it. Those in `servers` and `corpus` are ignored here and run by `.ci/servers`.

mod api;
mod bad_nodes;
mod buckets;
mod commands;
mod config;
mod corpus;
mod crediting;
mod delivery;
mod discovery;
mod export;
mod format;
mod history;
mod lists;
mod networks;
mod nodes;
mod null_rounds;
mod providers;
mod restore;
mod scan;
mod seeding;
mod servers;
mod stalls;
mod support;
mod tip;
mod tron;
mod upgrade;
