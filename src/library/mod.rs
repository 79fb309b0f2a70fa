//! The facade: all that a Rust program may use of the crate. The command line runs its scans through it too.

mod demo;
mod error;
mod events;
mod scan;
mod settings;
mod store;
mod watch;

pub use self::demo::DemoChain;
pub use self::error::{Error, ErrorKind};
pub use self::events::{Cursor, Events};
pub use self::scan::{Scan, run_until};
pub use self::settings::Settings;
pub use self::store::Store;
pub use self::watch::{Entry, WatchList};
use crate::config::advice::Given;

/// Has messages name the keys of the config file, unless the command line has already chosen its flags.
fn speak_of_keys() {
    crate::mention::install(Given::InFile);
}
