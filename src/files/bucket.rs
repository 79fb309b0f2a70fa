//! An S3 bucket, set up by the usual `AWS_…` variables.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tempfile::NamedTempFile;

use super::{Shelf, Unavailable};
use crate::error::bad_input;
use crate::redact::{Secrets, with_causes};

pub struct Bucket {
    store: AmazonS3,
    prefix: String,
    secrets: Secrets,
}

impl Bucket {
    pub fn new(place: &str) -> Result<Self> {
        crate::pool::install_tls();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let mut secrets = Secrets::default();
        for key in [AmazonS3ConfigKey::SecretAccessKey, AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::Token] {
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
        let message = format!("the bucket: {}", self.secrets.scrub(&with_causes(&error)));
        match error {
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } | Error::NotFound { .. } => {
                anyhow::anyhow!(message)
            }
            _ => Unavailable(message).into(),
        }
    }
}

#[async_trait]
impl Shelf for Bucket {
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
        let path = self.path(name);
        match self.store.put_opts(&path, content.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(()),
            // S3 says the same of a put that is still under way, which may yet fail.
            Err(Error::AlreadyExists { .. }) => match self.store.head(&path).await {
                Ok(_) => Ok(()),
                Err(_) => Err(Unavailable(format!("another worker is writing {name}")).into()),
            },
            Err(error) => Err(self.failure(error)),
        }
    }
}
