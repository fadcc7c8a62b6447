//! Reading YAML as people save it: with a BOM, with CRLF, or as UTF-16 from PowerShell.

use serde::de::DeserializeOwned;

use crate::text::decode;

/// The one document in `bytes`, or `None` if there are only comments and empty documents.
pub fn single_document<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>, String> {
    let options = serde_saphyr::options! { with_snippet: false };
    let documents: Vec<Option<T>> =
        serde_saphyr::from_str_multiple_with_options(&decode(bytes)?, options)
            .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    let mut documents: Vec<T> = documents.into_iter().flatten().collect();
    match documents.len() {
        0 | 1 => Ok(documents.pop()),
        count => Err(format!("it holds {count} documents; merge them into one")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let text = "\u{feff}---\r\n# note\r\nname: café\r\n---\r\n";
        let utf16 =
            |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(single_document(&bytes), Ok(Some(json!({"name": "café"}))));
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let error = single_document::<Value>(b"a: 1\nname: caf\xe9\n").unwrap_err();
        assert_eq!(error, "line 2 is not valid UTF-8; save the file as UTF-8");
    }
}
