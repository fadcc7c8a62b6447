//! Parses only the members that most plugins read. A tree of the whole object takes longer to
//! build than the rest of a call.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// The keys that lead to the pod spec of a built-in kind.
const TO_A_POD_SPEC: [&str; 3] = ["spec", "template", "jobTemplate"];

/// The part of an object that a value is, which decides what is kept of it.
#[derive(Clone, Copy)]
enum Part {
    Root,
    Metadata,
    /// A pod spec, or a value on the way to one.
    Spec,
    /// A container, or a list of them.
    Container,
    Whole,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The kind, the identity, the annotations, and each pod spec's images and pull secrets.
pub(super) fn parse(json: &str) -> serde_json::Result<Value> {
    Part::Root.deserialize(&mut serde_json::Deserializer::from_str(json))
}

/// Whether an excerpt has the pod spec at the end of these keys, if the object has one.
pub(super) fn has_pod_spec_at<'a>(mut keys: impl Iterator<Item = &'a str>) -> bool {
    keys.all(|key| TO_A_POD_SPEC.contains(&key))
}

impl Part {
    /// `None` for a member that is left out.
    fn member(self, key: &str) -> Option<Self> {
        Some(match (self, key) {
            (Self::Root, "metadata") => Self::Metadata,
            (Self::Root | Self::Spec, _) if TO_A_POD_SPEC.contains(&key) => Self::Spec,
            (Self::Spec, "containers" | "initContainers") => Self::Container,
            (Self::Root, "apiVersion" | "kind")
            | (Self::Metadata, "name" | "namespace" | "uid" | "annotations")
            | (Self::Spec, "imagePullSecrets" | "serviceAccountName" | "serviceAccount")
            | (Self::Container, "name" | "image") => Self::Whole,
            _ => return None,
        })
    }
}

impl<'de> DeserializeSeed<'de> for Part {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::Whole => Value::deserialize(deserializer),
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// A scalar in the place of an object or a list is as good as none, so it becomes null.
impl<'de> Visitor<'de> for Part {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(Key(key)) = members.next_key()? {
            match self.member(&key) {
                Some(part) => _ = kept.insert(key.into(), members.next_value_seed(part)?),
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(kept.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_str<E>(self, _: &str) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}
