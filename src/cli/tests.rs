//! Tests of how settings are spelt, and by whom.

use std::path::Path;

use clap::Parser;

use super::args::Cli;
use crate::config::Config;
use crate::config::advice::Given;
use crate::mention::{Setting, Spelling};

/// Each setting that stands by itself, with the table of the file that takes it.
fn whole_settings() -> Vec<(&'static str, Setting)> {
    let of_chain = [
        Setting::Rpc,
        Setting::From(Some(1)),
        Setting::To(2),
        Setting::Watch,
        Setting::Name("main".to_owned()),
        Setting::Traces,
        Setting::NoTraces,
        Setting::SeedCoins,
        Setting::Mempool,
        Setting::SkipCheck("header"),
        Setting::NoVerify,
    ];
    of_chain.map(|setting| ("chain", setting)).into_iter().chain([("relay", Setting::WebhookUnsigned)]).collect()
}

#[test]
fn advice_can_be_pasted_where_the_settings_were_given() {
    for (table, setting) in whole_settings() {
        let flags = format!("chaintap scan {}", Given::AsFlags.setting(&setting));
        assert!(Cli::try_parse_from(flags.split(' ')).is_ok(), "{flags}");
        let file = format!("[[{table}]]\n{}", Given::InFile.setting(&setting).trim_matches('`'));
        assert!(toml::from_str::<Config>(&file).is_ok(), "{file}");
    }
}

/// The lines of product code under a folder that spell a flag.
fn lines_with_flags(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(lines_with_flags(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let is_flag = |rest: &str| rest.starts_with(|c: char| c.is_ascii_lowercase());
            let with_flags = code.filter(|line| line.split("--").skip(1).any(is_flag));
            found.extend(with_flags.map(|line| format!("{}: {line}", path.display())));
        }
    }
    found
}

#[test]
fn the_engine_spells_no_flag() {
    let mut lines = lines_with_flags(Path::new("src"));
    assert!(lines.iter().any(|line| line.starts_with("src/cli/")), "the search finds those that there are");
    // Other programs' flags, and a name that stores of format 1 hold.
    let foreign = ["--hl-node-compliant", "createdb --encoding", "\"with --no-traces\""];
    lines.retain(|line| !foreign.iter().any(|flag| line.contains(flag)));
    lines.retain(|line| !line.starts_with("src/cli/") && !line.starts_with("src/config/"));
    assert_eq!(lines, [""; 0]);
}
