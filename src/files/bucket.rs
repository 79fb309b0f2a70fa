//! An S3 bucket, set up by the usual `AWS_…` variables.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, Error, ObjectStore as _, ObjectStoreExt, PutMode, RetryConfig};
use tempfile::NamedTempFile;

use super::{ObjectStore, Unavailable};
use crate::error::bad_input;
use crate::mention::Setting;
use crate::redact::{Secrets, with_causes};

/// The most that S3 takes in one PUT. Some other stores take more, so a larger file is still tried.
const LARGEST_PUT: u64 = 5 << 30;
/// The codes among S3's answers of 400 that tell of the way there, and not of the request.
const TRANSIENT_CODES: [&str; 4] = ["RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch"];

fn smaller_files() -> String {
    format!("S3 takes at most 5 GB a file, so pass a smaller {}", Setting::PartitionSize)
}

/// Publishes by conditional PUT. Errors are scrubbed of keys, and are [`Unavailable`] if a retry may help.
pub struct Bucket {
    store: AmazonS3,
    prefix: String,
    secrets: Secrets,
}

impl Bucket {
    /// `place` is `BUCKET` or `BUCKET/PREFIX`. No request is made yet.
    pub fn new(place: &str) -> Result<Self> {
        crate::pool::install_tls();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let mut secrets = Secrets::default();
        for (key, variable) in [
            (AmazonS3ConfigKey::SecretAccessKey, "AWS_SECRET_ACCESS_KEY"),
            (AmazonS3ConfigKey::AccessKeyId, "AWS_ACCESS_KEY_ID"),
            (AmazonS3ConfigKey::Token, "AWS_SESSION_TOKEN"),
        ] {
            if let Some(value) = crate::secret::variable(variable)? {
                builder = builder.with_config(key, value);
            }
            secrets.add(&builder.get_config_value(&key).unwrap_or_default());
        }
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        // An endpoint is plain HTTP only if the user has written it so.
        let builder = builder.with_allow_http(true).with_retry(retry);
        let store = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "10m").build();
        let store = store.map_err(|error| bad_input!("the bucket: {}", secrets.scrub(&error.to_string())))?;
        Ok(Self { store, prefix: prefix.to_owned(), secrets })
    }

    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.prefix))
    }

    fn failure(&self, error: Error) -> anyhow::Error {
        let cause = with_causes(&error);
        let message = format!("the bucket: {}", self.secrets.scrub(answer_in(&cause).unwrap_or(&cause)));
        match error {
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } | Error::NotFound { .. } => anyhow!(message),
            _ if has_code(&cause, "EntityTooLarge") => anyhow!("{message}; {}", smaller_files()),
            _ if is_permanent(&cause) => anyhow!(message),
            _ => Unavailable(message).into(),
        }
    }

    async fn put_if_absent(&self, name: &str, content: Bytes) -> Result<(), Error> {
        self.store.put_opts(&self.path(name), content.into(), PutMode::Create.into()).await.map(drop)
    }
}

/// The status and the body of the server's answer. The library gives them only inside its message.
fn answer_in(cause: &str) -> Option<&str> {
    Some(cause.rsplit_once("non-2xx status code: ")?.1)
}

fn has_code(cause: &str, code: &str) -> bool {
    cause.contains(&format!("<Code>{code}</Code>"))
}

/// Whether the same request would fail again.
fn is_permanent(cause: &str) -> bool {
    match answer_in(cause).and_then(|answer| answer.get(..3)?.parse().ok()) {
        Some(408 | 409 | 429) => false,
        Some(400..500) => !TRANSIENT_CODES.iter().any(|code| has_code(cause, code)),
        Some(status) => status == 501,
        None => cause.contains("redirect without LOCATION"),
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listed =
            self.store.list_with_delimiter(Some(&self.path(folder))).await.map_err(|error| self.failure(error))?;
        Ok(listed.objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect())
    }

    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match async { self.store.get(&self.path(name)).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure(error)),
        }
    }

    fn draft(&self) -> Result<NamedTempFile> {
        Ok(tempfile::Builder::new().prefix("chaintap-draft-").tempfile()?)
    }

    async fn publish(&self, name: &str, draft: NamedTempFile) -> Result<()> {
        // Only a single PUT can be conditional. Mapping the file keeps it out of the heap.
        // SAFETY: the draft is this process's own, and nothing writes to it any more.
        let content = Bytes::from_owner(unsafe { memmap2::Mmap::map(draft.as_file())? });
        let size = content.len() as u64;
        match self.put_if_absent(name, content).await {
            Ok(()) => Ok(()),
            // S3 says the same of a put that is still under way, which may yet fail.
            Err(Error::AlreadyExists { .. }) => match self.store.head(&self.path(name)).await {
                Ok(_) => Ok(()),
                Err(_) => Err(Unavailable(format!("another worker is writing {name}")).into()),
            },
            // It may hang up rather than say why.
            Err(error) if size > LARGEST_PUT => bail!("{name}: {}; {}", self.failure(error), smaller_files()),
            Err(error) => Err(self.failure(error)),
        }
    }

    async fn probe(&self) -> Result<String> {
        let name = format!(".probe-{:016x}", fastrand::u64(..));
        self.put_if_absent(&name, Bytes::new()).await.map_err(|error| self.failure(error))?;
        let again = self.put_if_absent(&name, Bytes::new()).await;
        // An export deletes nothing, so its key need not be allowed to.
        let is_deleted = self.store.delete(&self.path(&name)).await.is_ok();
        let left = if is_deleted { String::new() } else { format!("; delete {name} yourself") };
        match again {
            Err(Error::AlreadyExists { .. }) => Ok(format!("a file can be put, and cannot be replaced{left}")),
            Err(error) => Err(self.failure(error)),
            Ok(()) => bail!("the bucket ignores If-None-Match, so a late worker could replace a published file{left}"),
        }
    }
}
