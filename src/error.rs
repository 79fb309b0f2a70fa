//! Tells the user's mistakes, which end with status 2, from other failures.

/// A wrong call or a wrong input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Makes an [`anyhow::Error`] that holds a [`BadInput`].
macro_rules! bad_input {
    ($($message:tt)*) => { anyhow::Error::new($crate::error::BadInput(format!($($message)*))) };
}
pub(crate) use bad_input;
