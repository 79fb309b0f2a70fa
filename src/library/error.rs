//! The one error of the facade.

use std::fmt::{self, Debug, Display, Formatter};

use crate::config::advice;
use crate::error::{BadInput, NodesNotReady, Unfinished};
use crate::store::{Store, StrayCursor};

/// Why a call has failed. It displays as its cause and what to do about it, and holds no secret.
pub struct Error(anyhow::Error);

/// What a program can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a file or an address is wrong. Trying again cannot mend it.
    BadInput,
    /// The nodes or the database could not be used, but may be later.
    Unavailable,
    /// The cursor is not of this store's log, as after a restore. Read again from an earlier one, and pass over the
    /// ids that you have.
    StrayCursor,
    /// Events after the cursor have been dropped by `chaintap store prune`. Only a backup still has them.
    Pruned,
    /// A reorg has passed a final block. The chain waits for an operator's `chaintap rewind`.
    Halted,
    /// A scan with a last block was stopped before it. Running it again goes on from there.
    Stopped,
    /// Anything else. A later version may give some of these a kind of their own.
    Other,
}

impl Error {
    /// Wraps a failure of the engine.
    pub(crate) fn new(cause: anyhow::Error) -> Self {
        cause.downcast().unwrap_or_else(Self)
    }

    /// What kind it is of.
    pub fn kind(&self) -> ErrorKind {
        match self.0.downcast_ref() {
            Some(Unfinished::Halted { .. }) => ErrorKind::Halted,
            Some(Unfinished::Stopped) => ErrorKind::Stopped,
            _ if self.0.is::<BadInput>() => ErrorKind::BadInput,
            _ if matches!(self.0.downcast_ref(), Some(StrayCursor::Pruned { .. })) => ErrorKind::Pruned,
            _ if self.0.is::<StrayCursor>() => ErrorKind::StrayCursor,
            _ if self.0.is::<NodesNotReady>() || Store::may_pass(&self.0) => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&advice::explain(&self.0))
    }
}

/// A `main` that returns an error prints this.
impl Debug for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
