//! Tells whether a file still says what it did when it was read.

use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A file as a worker has read it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Edition {
    pub path: String,
    digest: String,
    /// The file now says something else.
    pub outdated: bool,
}

impl Edition {
    /// `None` for what cannot be read twice, such as a pipe.
    pub fn of(path: &Path) -> Option<Self> {
        let path = std::path::absolute(path).ok()?;
        Some(Self { digest: digest(&path)?, path: path.to_string_lossy().into_owned(), outdated: false })
    }

    /// For a file that the worker does not go by, whatever it comes to say.
    pub fn overruled(self) -> Self {
        Self { digest: String::new(), outdated: true, ..self }
    }

    /// Looks at the file again. On a machine that does not have it, the last finding stands.
    pub fn compared(self) -> Self {
        Self { outdated: digest(self.path.as_ref()).map_or(self.outdated, |now| now != self.digest), ..self }
    }
}

fn digest(path: &Path) -> Option<String> {
    let content = path.is_file().then(|| std::fs::read(path))?.ok()?;
    Some(const_hex::encode(&alloy_primitives::keccak256(content)[..8]))
}
