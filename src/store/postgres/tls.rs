//! libpq's `sslmode` and certificates. Nothing here is weaker than libpq, and `require` is stricter: it verifies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::keywords::Keywords;
use crate::error::bad_input;
use crate::pool::tls_provider;

pub const CERTIFICATE_ADVICE: &str = "name the server's authority with sslrootcert=FILE, and add sslmode=verify-ca if \
    the certificate is for another name; sslmode=no-verify encrypts without knowing to whom, as psql's require does";

/// The values of `sslmode`, from the weakest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Mode {
    Disable,
    Allow,
    Prefer,
    NoVerify,
    VerifyCa,
    #[strum(serialize = "verify-full", serialize = "require")]
    VerifyFull,
}

/// The settings for TLS. No file is read until a connector is made.
pub struct Tls {
    mode: Mode,
    /// `None` stands for the system's authorities.
    authorities: Option<PathBuf>,
    revocations: Option<PathBuf>,
    client: Option<ClientFiles>,
    needs_tls13: bool,
}

/// What the client proves itself with. One file may hold both.
struct ClientFiles {
    certificate: PathBuf,
    key: PathBuf,
}

/// The driver's mode for a first try, and for a second if the server turns that away.
pub struct Modes {
    pub first: SslMode,
    pub fallback: Option<SslMode>,
}

impl Modes {
    /// No second try.
    pub fn only(first: SslMode) -> Self {
        Self { first, fallback: None }
    }
}

/// The file that a keyword names, or else libpq's own for it, if that is there.
fn file(named: Option<String>, default: &str) -> Option<PathBuf> {
    let in_home = || Some(std::env::home_dir()?.join(".postgresql").join(default)).filter(|path| path.exists());
    named.map(PathBuf::from).or_else(in_home)
}

fn read_all<T: PemObject>(keyword: &str, path: &Path) -> Result<Vec<T>> {
    let items: Result<Vec<_>, _> = T::pem_file_iter(path).and_then(Iterator::collect);
    match items.map_err(|error| bad_input!("{keyword} {}: {error}", path.display()))? {
        none if none.is_empty() => Err(bad_input!("{keyword} {} holds nothing of that kind in PEM", path.display())),
        items => Ok(items),
    }
}

impl Tls {
    /// A connection string that names an authority means it to be used, whatever the default or the environment says.
    pub fn insist_on_named_authority(keywords: &mut Keywords) {
        if keywords.has("sslrootcert") {
            let mode = keywords.take("sslmode").filter(|mode| mode != "allow" && mode != "prefer");
            keywords.set("sslmode", mode.unwrap_or("verify-full".to_owned()).into_bytes());
        }
    }

    /// Removes the keywords that are dealt with here, most of which the driver would refuse.
    pub fn take_from(keywords: &mut Keywords) -> Result<Self> {
        if keywords.take("gssencmode").is_some_and(|mode| mode == "require") {
            return Err(bad_input!("gssencmode=require cannot be met; use sslmode=verify-full"));
        }
        let root = keywords.take("sslrootcert");
        let is_system = root.as_deref() == Some("system");
        let is_required = keywords.take("requiressl").is_some_and(|flag| flag == "1");
        let named = keywords.take("sslmode").map_or(Ok(Mode::Prefer), |name| name.parse());
        let named = named.map_err(|_| {
            bad_input!("sslmode is disable, allow, prefer, no-verify, require, verify-ca or verify-full")
        })?;
        let mode = match named {
            Mode::Allow | Mode::Prefer if is_system || is_required => Mode::VerifyFull,
            named => named,
        };
        let key = file(keywords.take("sslkey"), "postgresql.key");
        let with_key =
            |certificate: PathBuf| ClientFiles { key: key.unwrap_or_else(|| certificate.clone()), certificate };
        Ok(Self {
            mode,
            authorities: file(root, "root.crt").filter(|_| !is_system),
            revocations: file(keywords.take("sslcrl"), "root.crl"),
            client: file(keywords.take("sslcert"), "postgresql.crt").map(with_key),
            needs_tls13: keywords.take("ssl_min_protocol_version").is_some_and(|v| v.eq_ignore_ascii_case("TLSv1.3")),
        })
    }

    /// Only `allow` and `prefer` have a fallback.
    pub fn modes(&self) -> Modes {
        match self.mode {
            Mode::Disable => Modes::only(SslMode::Disable),
            Mode::Allow => Modes { first: SslMode::Disable, fallback: Some(SslMode::Require) },
            Mode::Prefer => Modes { first: SslMode::Prefer, fallback: Some(SslMode::Disable) },
            Mode::NoVerify | Mode::VerifyCa | Mode::VerifyFull => Modes::only(SslMode::Require),
        }
    }

    /// Reads the certificates and the key that the mode needs, so a bad file shows before any connection.
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let verifier = Verifier {
            chain: matches!(self.mode, Mode::VerifyCa | Mode::VerifyFull).then(|| self.chain()).transpose()?,
            // Anyone can get a certificate for some name from one of the system's authorities.
            takes_any_name: self.mode == Mode::VerifyCa && self.authorities.is_some(),
            algorithms: tls_provider().signature_verification_algorithms,
        };
        let versions = if self.needs_tls13 { &[&rustls::version::TLS13][..] } else { rustls::DEFAULT_VERSIONS };
        let builder = rustls::ClientConfig::builder_with_provider(tls_provider().into());
        let builder = builder.with_protocol_versions(versions)?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(match self.client.as_ref().filter(|_| self.mode != Mode::Disable) {
            Some(ClientFiles { certificate, key }) => {
                let key = read_all::<PrivateKeyDer>("sslkey", key)?.remove(0);
                let config = builder.with_client_auth_cert(read_all("sslcert", certificate)?, key);
                config.map_err(|error| bad_input!("sslcert and sslkey: {error}"))?
            }
            None => builder.with_no_client_auth(),
        }))
    }

    fn chain(&self) -> Result<Arc<WebPkiServerVerifier>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authorities {
            Some(path) => read_all("sslrootcert", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let revoked = self.revocations.as_deref().map(|path| read_all("sslcrl", path)).transpose()?;
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), tls_provider().into());
        builder
            .with_crls(revoked.unwrap_or_default())
            .build()
            .map_err(|error| bad_input!("{error}; {CERTIFICATE_ADVICE}"))
    }
}

/// Checks as much of a certificate as the mode asks. The handshake's signatures are always checked.
#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    chain: Option<Arc<WebPkiServerVerifier>>,
    takes_any_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is looked at last, once the chain has held.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.takes_any_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
