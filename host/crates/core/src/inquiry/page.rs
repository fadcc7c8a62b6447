//! Many objects in one answer. They are compressed into one string, which the API server stores
//! without looking inside.

use std::io::{self, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};

use super::ObjectStatus;
use crate::object::ObjectKey;

/// The pages of all shards must fit into the 1.5 MiB of one Kubernetes object.
const FULL_AT_BYTES: usize = 96 << 10;
const FULL_AT_JSON_BYTES: u64 = 16 << 20;
const MAX_JSON_BYTES: u64 = 2 * FULL_AT_JSON_BYTES;

/// The statuses of some objects, ordered by their keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    /// Base64 of a deflated series of JSON objects.
    objects: String,
    /// Its last object, if more follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<ObjectKey>,
}

impl Page {
    /// The statuses.
    pub fn read(&self) -> io::Result<Vec<ObjectStatus>> {
        let deflated = BASE64_STANDARD.decode(&self.objects).map_err(io::Error::other)?;
        let json = io::read_to_string(DeflateDecoder::new(&*deflated).take(MAX_JSON_BYTES))?;
        Ok(serde_json::Deserializer::from_str(&json).into_iter().collect::<Result<_, _>>()?)
    }
}

/// Makes a [`Page`].
pub struct PageWriter(DeflateEncoder<Vec<u8>>);

impl Default for PageWriter {
    fn default() -> Self {
        Self(DeflateEncoder::new(Vec::new(), Compression::new(2)))
    }
}

impl PageWriter {
    /// Adds a status.
    pub fn add(&mut self, status: &ObjectStatus) -> io::Result<()> {
        self.0.write_all(&serde_json::to_vec(status)?)
    }

    /// Whether the next object should go on another page.
    pub fn is_full(&self) -> bool {
        self.0.get_ref().len() >= FULL_AT_BYTES || self.0.total_in() >= FULL_AT_JSON_BYTES
    }

    /// The page, with its `last` object if more follow.
    pub fn finish(self, last: Option<ObjectKey>) -> io::Result<Page> {
        Ok(Page { objects: BASE64_STANDARD.encode(self.0.finish()?), last })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{testing::object, text::short_hash};

    #[test]
    fn a_page_of_rows_that_do_not_compress_fills_up_and_reads_back() {
        let (key, mut writer, mut plugins) =
            (object(&json!({})).key().clone(), PageWriter::default(), Vec::new());
        while !writer.is_full() {
            let plugin = short_hash(&plugins.len().to_string());
            writer.add(&ObjectStatus::new(&key, &plugin, "up to date")).unwrap();
            plugins.push(plugin);
        }
        let page = writer.finish(None).unwrap();
        assert!(page.objects.len() < 256 << 10, "{}", page.objects.len());
        let read: Vec<_> = page.read().unwrap().into_iter().map(|own| own.plugin).collect();
        assert_eq!(read, plugins);
    }
}
