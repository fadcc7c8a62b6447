//! Images in tables.

use tagwire_reference::Reference;

use super::table::Cell;

/// This many digits of a digest are enough for the commands that take one.
const DIGITS: usize = 7;

/// An image with a short digest. In a narrow table, it keeps only the last part of its repository.
pub(crate) fn cell(image: &str) -> Cell {
    let name = image.parse::<Reference>().ok().map(|own| {
        let name = own.repository().rsplit('/').next().unwrap_or_default();
        let separator = if own.tag().is_some() { ":" } else { "" };
        format!("{name}{separator}{}", version(image))
    });
    Cell::new(&shortened(image)).or_short(&name.unwrap_or_default())
}

/// `image` with the first digits of its digest.
pub(crate) fn shortened(image: &str) -> String {
    match image.split_once("@sha256:") {
        Some((name, digits)) => format!("{name}@sha256:{}", digits.get(..DIGITS).unwrap_or(digits)),
        None => image.to_owned(),
    }
}

/// The tag of `image` and the first digits of its digest, such as `1.5.0@da27863`.
pub(crate) fn version(image: &str) -> String {
    let Ok(reference) = image.parse::<Reference>() else { return image.to_owned() };
    let digits = reference.digest().and_then(|own| own.split_once(':')?.1.get(..DIGITS));
    let digits = digits.map(|digits| format!("@{digits}")).unwrap_or_default();
    format!("{}{digits}", reference.tag().unwrap_or_default())
}
