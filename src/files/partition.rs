//! The files of one partition while they are being written.

use std::sync::Arc;

use anyhow::{Context, Result};
use rangemap::RangeInclusiveSet;
use rayon::iter::{IntoParallelRefMutIterator, ParallelIterator};
use tempfile::NamedTempFile;

use super::layout::MissingFile;
use super::{Archive, Encoder};
use crate::extract::{Block, Slot};
use crate::model::{Height, Heights};
use crate::runtime::on_cores;

/// Rows wait until they take this much memory, and then become one row group of each file.
const GROUP_BYTES: usize = 24 << 20;

/// One file that no reader sees yet, with the name that it will get.
struct Draft {
    name: String,
    /// Its dataset's position in a block's rows.
    index: usize,
    heights: Heights,
    file: NamedTempFile,
    encoder: Box<dyn Encoder>,
}

/// The drafts for one range of blocks. Dropping it leaves nothing behind.
pub struct Partition {
    archive: Arc<Archive>,
    drafts: Vec<Draft>,
    waiting: Vec<Arc<Block>>,
    waiting_bytes: usize,
}

fn cannot_write(name: &str) -> String {
    format!("cannot write {name}")
}

impl Partition {
    /// Opens a draft for each file that the archive lacks in these heights, which may be none.
    pub fn begin(archive: Arc<Archive>, heights: &Heights) -> Result<Self> {
        let draft = |MissingFile { index, dataset, heights }| {
            let name = archive.name(dataset, &heights);
            let file = archive.objects.draft()?;
            let encoder = archive.encoding.encoder(dataset, file.reopen()?).with_context(|| cannot_write(&name))?;
            Ok(Draft { name, index, heights, file, encoder })
        };
        let drafts = archive.missing_files(heights).into_iter().map(draft).collect::<Result<_>>()?;
        Ok(Self { archive, drafts, waiting: Vec::new(), waiting_bytes: 0 })
    }

    /// The blocks that some file needs.
    pub fn needed(&self) -> RangeInclusiveSet<Height> {
        self.drafts.iter().map(|draft| draft.heights.clone()).collect()
    }

    /// Takes the next heights in order. It may encode, so it belongs off the I/O threads.
    pub fn write(&mut self, slots: &[Arc<Slot>], is_last: bool) -> Result<()> {
        for slot in slots {
            if let Slot::Block(block) = &**slot {
                self.waiting_bytes += block.bytes();
                self.waiting.push(block.clone());
            }
        }
        if self.waiting_bytes < GROUP_BYTES && !is_last {
            return Ok(());
        }
        let blocks = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        let encode = |draft: &mut Draft| {
            let inside = blocks.iter().filter(|block| draft.heights.contains(&block.header.height));
            let batches: Vec<_> = inside.map(|block| &block.rows[draft.index]).filter(|rows| rows.rows() > 0).collect();
            if !batches.is_empty() {
                draft.encoder.write(&batches).with_context(|| cannot_write(&draft.name))?;
                self.archive.objects.grown(&draft.file);
            }
            Ok(())
        };
        on_cores(|| self.drafts.par_iter_mut().try_for_each(encode))
    }

    /// Must follow a last write. Each file appears whole, but not all at once. Returns the number of files.
    pub async fn publish(self) -> Result<u64> {
        let count = self.drafts.len() as u64;
        let publish = async |Draft { name, file, encoder, .. }| {
            encoder.finish().with_context(|| cannot_write(&name))?;
            self.archive.objects.publish(&name, file).await
        };
        futures::future::try_join_all(self.drafts.into_iter().map(publish)).await?;
        Ok(count)
    }
}
