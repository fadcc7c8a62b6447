//! One page of a list, split into its objects.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;

use super::{
    Malformed, Outline, Resource,
    members::{Parts, Rest, member},
};

/// The API server's answer to one request of a list.
#[derive(Debug)]
pub struct Page<'a> {
    /// The version of the list, and where it continues.
    pub metadata: ListMeta,
    /// An item that is JSON, but no object, spoils only itself.
    pub items: Vec<Result<Outline<'a>, Malformed>>,
}

impl<'a> Page<'a> {
    /// Splits `json`, in one pass.
    pub fn parse(resource: &'a Arc<Resource>, json: &'a str) -> serde_json::Result<Self> {
        let (mut rest, mut items) = (Rest::of(json), Vec::new());
        let mut read_item = |rest: &mut Rest<'a>| {
            let start = rest.clone();
            let parts = Parts::read(rest);
            if parts.is_err() {
                *rest = start;
                rest.skip()?;
            }
            items.push(parts.map_err(Malformed::from).and_then(|own| Outline::new(resource, own)));
            Ok(())
        };
        let members = rest.members(|name, rest| match name {
            "items" => rest.items(&mut read_item),
            _ => rest.skip(),
        })?;
        rest.end()?;
        Ok(Self { metadata: member(&members, "metadata")?, items })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::resource;

    const PAGE: &str = r#"{"items": [{"metadata": {"name": "a"}}, {"metadata": {"labels": 1}}, 7, {},
        {"metadata": {"name": "b"}}], "metadata": {"continue": "c", "resourceVersion": "9"}}"#;

    #[test]
    fn a_malformed_item_spoils_only_itself() {
        let resource = resource(true);
        let Page { metadata, items } = Page::parse(&resource, PAGE).unwrap();
        let names: Vec<_> = items.iter().map(|own| Some(&*own.as_ref().ok()?.key().name)).collect();
        assert_eq!(names, [Some("a"), None, None, None, Some("b")]);
        assert_eq!(
            metadata.continue_.zip(metadata.resource_version),
            Some(("c".into(), "9".into()))
        );
        for empty in [r#"{"items": null}"#, r#"{"items": [ ]}"#] {
            assert!(Page::parse(&resource, empty).unwrap().items.is_empty());
        }
    }

    #[test]
    fn a_page_that_is_cut_short_is_an_error() {
        for length in 0..PAGE.len() {
            assert!(Page::parse(&resource(true), &PAGE[..length]).is_err(), "{length}");
        }
    }
}
