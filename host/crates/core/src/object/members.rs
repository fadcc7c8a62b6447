//! The members of a JSON object, with their values still as text.

use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
};

use serde::{
    Deserialize,
    de::{Error as _, IgnoredAny},
};
use serde_json::{Deserializer, Error, Result};

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Each value is JSON text.
pub(super) type Members<'a> = BTreeMap<Text<'a>, &'a str>;

/// The members of an object, and of the maps that the host reads.
#[derive(Debug, Default)]
pub(super) struct Parts<'a> {
    /// All but `apiVersion`, `kind` and `metadata`. Items of a list lack the first two.
    pub body: Members<'a>,
    /// All but `managedFields`.
    pub metadata: Members<'a>,
    pub managed_fields: Option<&'a str>,
    pub uid: Text<'a>,
    pub labels: Members<'a>,
    pub annotations: Members<'a>,
}

/// JSON text that has yet to be read. With it, each byte is read once, where nested `RawValue`s
/// would read it twice for each level.
#[derive(Clone)]
pub(super) struct Rest<'a>(&'a str);

impl<'a> Parts<'a> {
    pub(super) fn parse(json: &'a str) -> Result<Self> {
        let mut rest = Rest(json);
        let parts = Self::read(&mut rest)?;
        rest.end().map(|()| parts)
    }

    /// Reads the object that `rest` begins with.
    pub(super) fn read(rest: &mut Rest<'a>) -> Result<Self> {
        let mut parts = Self::default();
        let mut body = rest.members(|name, rest| match name {
            "metadata" => {
                let metadata = rest.members(|name, rest| match name {
                    "labels" => rest.members(|_, rest| rest.skip()).map(|own| parts.labels = own),
                    "annotations" => {
                        rest.members(|_, rest| rest.skip()).map(|own| parts.annotations = own)
                    }
                    _ => rest.skip(),
                });
                metadata.map(|own| parts.metadata = own)
            }
            _ => rest.skip(),
        })?;
        body.retain(|name, _| !matches!(&*name.0, "apiVersion" | "kind" | "metadata"));
        let (managed_fields, uid) =
            (parts.metadata.remove("managedFields"), member(&parts.metadata, "uid")?);
        Ok(Self { body, managed_fields, uid, ..parts })
    }
}

impl<'a> Rest<'a> {
    pub(super) fn of(json: &'a str) -> Self {
        Self(json)
    }

    /// Reads an object, or a null, which has no members. `read` must read the value that it is at.
    pub(super) fn members(
        &mut self,
        mut read: impl FnMut(&str, &mut Self) -> Result<()>,
    ) -> Result<Members<'a>> {
        let mut members = Members::new();
        if self.eat("null") {
            return Ok(members);
        }
        self.expect("{")?;
        while !self.eat("}") {
            if !members.is_empty() {
                self.expect(",")?;
            }
            let name: Text<'a> = self.value()?;
            self.expect(":")?;
            let start = self.0;
            read(&name.0, self)?;
            members.insert(name, start[..start.len() - self.0.len()].trim_ascii_start());
        }
        Ok(members)
    }

    /// Reads an array, or a null, which has no items. `read` must read the item that it is at.
    pub(super) fn items(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat("null") {
            return Ok(());
        }
        self.expect("[")?;
        let mut separator = "";
        while !self.eat("]") {
            self.expect(std::mem::replace(&mut separator, ","))?;
            read(self)?;
        }
        Ok(())
    }

    pub(super) fn skip(&mut self) -> Result<()> {
        self.value().map(|IgnoredAny| ())
    }

    /// Fails if anything but white space is left.
    pub(super) fn end(self) -> Result<()> {
        Deserializer::from_str(self.0).end()
    }

    fn value<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let mut values = Deserializer::from_str(self.0).into_iter();
        let value = values.next().ok_or_else(|| Error::custom("it ends too early"))??;
        self.0 = &self.0[values.byte_offset()..];
        Ok(value)
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.0.trim_start_matches([' ', '\t', '\n', '\r']).strip_prefix(token);
        rest.map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(Error::custom(format!("expected `{token}`"))) }
    }
}

/// One member, decoded; its default if it is missing or null.
pub(super) fn member<'a, T: Default + Deserialize<'a>>(
    members: &Members<'a>,
    name: &str,
) -> Result<T> {
    let text = members.get(name).copied().unwrap_or("null");
    serde_json::from_str::<Option<T>>(text).map(Option::unwrap_or_default)
}

/// Appends members to `json`, which must end inside an unclosed JSON object.
pub(super) fn append<'m, 'a: 'm>(
    json: &mut String,
    members: impl Iterator<Item = (&'m Text<'a>, &'m &'a str)>,
) {
    for (Text(name), value) in members {
        if !json.ends_with('{') {
            json.push(',');
        }
        match name {
            Cow::Borrowed(plain) => json.extend(["\"", plain, "\""]),
            Cow::Owned(name) => json.push_str(&serde_json::Value::from(&**name).to_string()),
        }
        json.extend([":", value]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    const OBJECT: &str = r#" { "kind" : "A" , "metadata" : { "uid" : "u" , "labels" : { "a" : "\"" } ,
        "annotations":null,"n":1},"a\u003cb":[1,{"é":true}],"z":-1.5e3 } "#;

    fn as_value(members: &Members<'_>) -> Value {
        let member = |(name, value): (&Text<'_>, &&str)| {
            assert_eq!(value.trim(), *value);
            (name.0.to_string(), serde_json::from_str::<Value>(value).unwrap())
        };
        members.iter().map(member).collect()
    }

    #[test]
    fn the_members_are_those_of_the_text() {
        let parts = Parts::parse(OBJECT).unwrap();
        assert_eq!(as_value(&parts.body).to_string(), r#"{"a<b":[1,{"é":true}],"z":-1500.0}"#);
        assert_eq!(parts.metadata["labels"], r#"{ "a" : "\"" }"#);
        assert_eq!(
            (as_value(&parts.labels).to_string(), &*parts.uid.0),
            (r#"{"a":"\""}"#.into(), "u")
        );
        assert!(parts.annotations.is_empty());
    }

    proptest! {
        #[test]
        fn nothing_but_json_is_accepted(at in 0..OBJECT.len(), cut in 0..3_usize, put in r#"[{}\[\],:" 1a\x0c]{0,2}"#) {
            let mut text = OBJECT.to_owned();
            let start = text.floor_char_boundary(at);
            text.replace_range(start..text.floor_char_boundary(at + cut).max(start), &put);
            prop_assert!(Parts::parse(&text).is_err() || serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{text}");
        }
    }
}
