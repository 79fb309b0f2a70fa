//! A PostgreSQL server as its URL describes it.

use std::time::Duration;

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::error::bad_input;
use crate::redact::{Secrets, with_causes};

pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub schema: String,
    pub secrets: Secrets,
}

impl Server {
    pub fn parse(text: &str) -> Result<Self> {
        let mut url = Url::parse(text).map_err(|error| {
            bad_input!("the store's URL is not valid ({error}); special characters in a password need %-encoding")
        })?;
        let (mut schema, mut authority, mut wants_tls) = ("chaintap".to_owned(), None, false);
        let mut passed_on = Vec::new();
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
            match (name, value) {
                ("schema", _) => schema = decoded,
                ("sslrootcert", _) => authority = Some(decoded).filter(|path| path != "system"),
                ("sslmode", "require" | "verify-ca" | "verify-full") => wants_tls = true,
                ("sslmode", "disable" | "allow" | "prefer") => {}
                _ => passed_on.push(pair.to_owned()),
            }
        }
        if schema.is_empty() || !schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(bad_input!("the store's schema may hold only letters, digits and _"));
        }
        // TLS is never used unverified, so "prefer" would fail on every server with a self-made certificate.
        wants_tls |= authority.is_some();
        passed_on.push(format!("sslmode={}", if wants_tls { "require" } else { "disable" }));
        url.set_query(Some(&passed_on.join("&")));
        let mut config: Config = url
            .as_str()
            .parse()
            .map_err(|error| bad_input!("the store's URL is not valid: {}", with_causes(&error)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.application_name("chaintap").connect_timeout(Duration::from_secs(5));
        config.keepalives_idle(Duration::from_secs(10)).tcp_user_timeout(Duration::from_secs(20));
        let mut secrets = Secrets::default();
        secrets.add(&String::from_utf8_lossy(config.get_password().unwrap_or_default()));
        Ok(Self { config, tls: tls(wants_tls, authority)?, schema, secrets })
    }
}

fn tls(is_used: bool, authority: Option<String>) -> Result<MakeRustlsConnect> {
    let certificates = match authority {
        Some(path) => CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect)
            .map_err(|error| bad_input!("sslrootcert {path}: {error}"))?,
        None if is_used => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let config = rustls::ClientConfig::builder_with_provider(crate::pool::tls_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(MakeRustlsConnect::new(config.with_no_client_auth()))
}
