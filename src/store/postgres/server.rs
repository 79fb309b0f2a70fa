//! A PostgreSQL server as its connection string describes it.

use std::time::Duration;

use anyhow::Result;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::keywords::Keywords;
use super::tls::{Modes, Tls};
use crate::error::bad_input;
use crate::redact::{Secrets, with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where Debian's libpq looks for a server's socket when no host is named.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// All that is needed to connect. `schema` holds only letters, digits and `_`.
pub struct Server {
    pub config: Config,
    /// The way to try next if the server turns the first away, as `prefer` and `allow` have it.
    pub fallback: Option<Config>,
    pub tls: MakeRustlsConnect,
    pub schema: String,
    pub secrets: Secrets,
}

/// The hosts and ports, which are all of a connection string that may be shown.
pub fn place_of(text: &str) -> String {
    let mut keywords = Keywords::parse(text).unwrap_or_default();
    keywords.fill_in_from_environment();
    let hosts = keywords.take("host").or(keywords.take("hostaddr")).unwrap_or("…".to_owned());
    keywords.take("port").map_or(hosts.clone(), |ports| format!("{hosts}:{ports}"))
}

impl Server {
    /// Fills in what the text leaves out from the `PG…` variables. It does not connect.
    pub fn parse(text: &str) -> Result<Self> {
        let mut keywords = Keywords::parse(text)?;
        Tls::insist_on_named_authority(&mut keywords);
        keywords.fill_in_from_environment();
        if !keywords.has("password")
            && let Some(password) = crate::secret::variable("PGPASSWORD")?
        {
            keywords.set("password", password.into_bytes());
        }
        if std::env::var_os("PGSERVICE").is_some() {
            tracing::warn!("PGSERVICE is not read; put that service's settings, such as sslmode, in the store's URL");
        }
        let schema = keywords.take("schema").unwrap_or("chaintap".to_owned());
        if !schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(bad_input!("the store's schema may hold only letters, digits and _"));
        }
        let tls = Tls::take_from(&mut keywords)?;
        let password = keywords.take_bytes("password");
        let mut config: Config = (keywords.into_words().parse())
            .map_err(|error| bad_input!("the store's URL or a PG… variable: {}", with_causes(&error)))?;
        let mut secrets = Secrets::default();
        if let Some(password) = password {
            secrets.add(&String::from_utf8_lossy(&password));
            config.password(password);
        }
        fill_in_host(&mut config);
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.application_name("chaintap").connect_timeout(connect_timeout);
        config.keepalives_idle(Duration::from_secs(10)).tcp_user_timeout(Duration::from_secs(20));

        // A socket in a folder leaves no machine, and has no TLS.
        let Modes { first, fallback } = if uses_tcp(&config) { tls.modes() } else { Modes::only(SslMode::Disable) };
        let in_mode = |mode| config.clone().ssl_mode(mode).clone();
        Ok(Self { config: in_mode(first), fallback: fallback.map(in_mode), tls: tls.connector()?, schema, secrets })
    }
}

/// The driver needs a name for TLS, even where it is given the address. With neither, the local socket is meant.
fn fill_in_host(config: &mut Config) {
    if !config.get_hosts().is_empty() {
        return;
    }
    let addresses: Vec<_> = config.get_hostaddrs().iter().map(ToString::to_string).collect();
    if addresses.is_empty() {
        config.host(SOCKET_FOLDER);
    }
    for address in addresses {
        config.host(address);
    }
}

fn uses_tcp(config: &Config) -> bool {
    !config.get_hostaddrs().is_empty() || config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)))
}
