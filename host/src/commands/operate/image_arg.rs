//! An image on the command line, whose digest may be shortened.

use std::{collections::BTreeSet, str::FromStr};

use anyhow::bail;
use serde_json::json;
use tagwire_core::{
    directive::ImagePattern, image_field::is_same_repository, inquiry::InquirySpec,
};
use tagwire_k8s::Api;
use tagwire_reference::InvalidReference;

use super::{directives_for, inquire::Inquirer, search::Search};

const ALGORITHM: &str = "sha256:";
const DIGITS: usize = 64;
const MIN_DIGITS: usize = 7;

#[derive(Clone, Debug)]
pub(crate) enum ImageArg {
    Whole(ImagePattern),
    /// The reference up to the digest, if there is one, and the first digits of the digest.
    Short {
        head: String,
        digits: String,
    },
}

impl FromStr for ImageArg {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (head, digits) = text.rsplit_once(ALGORITHM).unwrap_or(("", text));
        let digits = digits.trim_end_matches(['.', '…']);
        if !(MIN_DIGITS..DIGITS).contains(&digits.len()) || !is_hex(digits) {
            return text.parse().map(Self::Whole);
        }
        format!("{head}{ALGORITHM}{digits:0<DIGITS$}").parse::<ImagePattern>()?;
        Ok(Self::Short { head: head.to_owned(), digits: digits.to_owned() })
    }
}

impl ImageArg {
    /// Completes a short digest from the workloads, their histories, the directives and the images
    /// that the controller knows, in `namespace` or in all if that is empty.
    pub(super) async fn resolve(&self, api: &Api, namespace: &str) -> anyhow::Result<ImagePattern> {
        let digits = match self {
            Self::Whole(image) => return Ok(image.clone()),
            Self::Short { digits, .. } => digits,
        };
        let search = Search::of_workloads(api, namespace, None).await?;
        let (objects, directives, answers) = tokio::join!(
            search.run(|object| object.json().contains(digits).then(|| object.json().to_owned())),
            directives_for(api, namespace),
            Inquirer::hurried(api, namespace).list(InquirySpec::default(), false),
        );
        let mut texts = objects.items;
        texts.extend(
            directives.iter().flatten().map(|own| json!(own.spec.as_ref().ok()).to_string()),
        );
        texts.extend(answers.map(|answers| json!(answers).to_string()));
        self.complete_from(&texts)
    }

    /// Whether it selects `image` for display. A reference with no tag selects its whole repository.
    pub(super) fn selects(&self, image: &str) -> bool {
        match self {
            Self::Whole(ImagePattern::Reference(own)) if own.tag().or(own.digest()).is_none() => {
                is_same_repository(own.repository(), image)
            }
            Self::Whole(pattern) => pattern.matches(image),
            Self::Short { digits, .. } => {
                image.split_once(ALGORITHM).is_some_and(|(_, own)| own.starts_with(digits))
            }
        }
    }

    /// Completes a short digest from those that occur in `texts`.
    pub(super) fn complete_from(&self, texts: &[impl AsRef<str>]) -> anyhow::Result<ImagePattern> {
        let (head, digits) = match self {
            Self::Whole(image) => return Ok(image.clone()),
            Self::Short { head, digits } => (head, digits),
        };
        let digests = texts.iter().flat_map(|text| text.as_ref().split(ALGORITHM).skip(1));
        let digests = digests.filter_map(|rest| rest.get(..DIGITS));
        let found: BTreeSet<_> =
            digests.filter(|own| own.starts_with(digits) && is_hex(own)).collect();
        match Vec::from_iter(found)[..] {
            [whole] => Ok(format!("{head}{ALGORITHM}{whole}").parse()?),
            [] => bail!(
                "no image that is known there has a digest that begins with {digits}; give all of it"
            ),
            ref several => bail!("several digests begin with {digits}: {}", several.join(", ")),
        }
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_digest_must_match_exactly_one() {
        let digest = |start: &str| format!("sha256:{start:a<64}");
        let known =
            [format!("web@{} {} {}", digest("12345678"), digest("12345679"), digest("12345678"))];
        let complete = |text: &str| text.parse::<ImageArg>().unwrap().complete_from(&known);

        assert_eq!(complete("12345678").unwrap().to_string(), digest("12345678"));
        assert_eq!(
            complete("web:1@sha256:12345679…").unwrap().to_string(),
            format!("web:1@{}", digest("12345679"))
        );
        assert_eq!(complete("web:1234567").unwrap().to_string(), "web:1234567");
        assert!(complete("sha256:1234567").unwrap_err().to_string().contains("several"));
        assert!(complete("sha256:7654321").unwrap_err().to_string().contains("no image"));
        assert!("sha256:123".parse::<ImageArg>().is_err());
    }
}
