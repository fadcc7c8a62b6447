//! Compressed objects for the store. Objects of one kind are much alike, so the first one seen
//! serves as the compression dictionary for the rest.

use std::{collections::HashMap, sync::Arc};

use lz4_flex::block::{compress_with_dict, decompress_with_dict};

use super::{Key, Kind, Object, Resource, Status};

/// The dictionary is read for every object, so a huge first object must not set its size.
const MAX_DICTIONARY_BYTES: usize = 8 << 10;

/// Packs objects, with a dictionary for each kind.
#[derive(Debug, Default)]
pub struct Packer(HashMap<Kind, Arc<KindData>>);

/// What the objects of one kind share.
#[derive(Debug)]
struct KindData {
    resource: Arc<Resource>,
    dictionary: Box<[u8]>,
}

/// An [`Object`], less its key.
#[derive(Debug)]
pub struct Packed {
    kind_data: Arc<KindData>,
    uid: Box<str>,
    bytes: Box<[u8]>,
    length: usize,
    status: Status,
    may_have_undo: bool,
}

impl Packer {
    /// Compresses `object`.
    pub fn pack(&mut self, object: &Object) -> Packed {
        let json = object.json().as_bytes();
        let from_this_object = || {
            let dictionary = json[..json.len().min(MAX_DICTIONARY_BYTES)].into();
            Arc::new(KindData { resource: Arc::clone(&object.resource), dictionary })
        };
        let kind_data = self.0.entry(object.key.kind.clone()).or_insert_with(from_this_object);
        // A CRD may have changed.
        if kind_data.resource != object.resource {
            *kind_data = from_this_object();
        }
        Packed {
            kind_data: Arc::clone(kind_data),
            uid: object.uid.clone(),
            // Copied, because a buffer that is shrunk in place keeps much of its allocation.
            bytes: compress_with_dict(json, &kind_data.dictionary).as_slice().into(),
            length: json.len(),
            status: object.status,
            may_have_undo: object.may_have_undo,
        }
    }
}

impl Packed {
    /// Its uid, which distinguishes it from an earlier object of the same name.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Decompresses the object. The caller already stores its key and fingerprint, and passes them.
    #[expect(clippy::missing_panics_doc, reason = "only `pack` makes the bytes")]
    pub fn unpack(&self, key: &Key, fingerprint: u64) -> Object {
        let json = decompress_with_dict(&self.bytes, self.length, &self.kind_data.dictionary).ok();
        let json =
            json.and_then(|json| String::from_utf8(json).ok()).expect("it was packed from text");
        Object {
            key: Arc::clone(key),
            resource: Arc::clone(&self.kind_data.resource),
            uid: self.uid.clone(),
            json: json.into(),
            status: self.status,
            fingerprint,
            may_have_undo: self.may_have_undo,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    proptest! {
        #[test]
        fn objects_come_back_as_they_were(cases in prop::collection::vec((".{0,9}", 0..2000_usize), 1..4)) {
            let mut packer = Packer::default();
            for (text, times) in cases {
                let before = object(&json!({"note": text.repeat(times)}));
                let after = packer.pack(&before).unpack(before.key(), before.fingerprint());
                prop_assert_eq!(format!("{after:?}"), format!("{before:?}"));
            }
        }
    }
}
