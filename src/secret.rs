//! Variables that may hold a secret. Each can come from a file instead, as Docker and systemd give them.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::error::bad_input;
use crate::textfile;

const MOST_MEGABYTES: u64 = 1;

/// The first of these that there is: the variable, the file that `NAME_FILE` names, and systemd's credential `NAME`.
/// A file is read anew each time.
pub fn variable(name: &str) -> Result<Option<String>> {
    let value = env::var(name).ok();
    let Some((path, place)) = file_of(name) else { return Ok(value) };
    let content = read(&path, &place);
    let Some(value) = value.filter(|value| !value.is_empty()) else { return content.map(Some) };
    // An entry script may have set the one from the other.
    if content.is_ok_and(|content| content != value.trim()) {
        tracing::warn!("{name} is set, so {place} is not used");
    }
    Ok(Some(value))
}

/// With the words for it. They leave out the path, in whose place the secret itself may have been given.
fn file_of(name: &str) -> Option<(PathBuf, String)> {
    if let Some(path) = env::var_os(format!("{name}_FILE")).filter(|path| !path.is_empty()) {
        return Some((path.into(), format!("the file that {name}_FILE names")));
    }
    let credential = Path::new(&env::var_os("CREDENTIALS_DIRECTORY")?).join(name);
    credential.is_file().then(|| (credential, format!("the credential {name}")))
}

/// An empty one is refused, or a token that failed to arrive would leave the API open.
fn read(path: &Path, place: &str) -> Result<String> {
    match textfile::read_as(path, place, "a secret", MOST_MEGABYTES)?.trim() {
        "" => Err(bad_input!("{place} is empty")),
        secret => Ok(secret.to_owned()),
    }
}
