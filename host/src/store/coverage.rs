//! Whether the store's silence about an object means that the object does not exist.

use std::collections::HashMap;

use super::ListId;
use crate::input::Reading;

#[derive(Debug, PartialEq, Eq)]
enum State {
    Awaited,
    Unavailable(String),
    /// Final. While a watch is down, its last answers are better than none.
    Listed,
}

/// How far the watches of one selection have got, in each namespace.
#[derive(Debug)]
pub struct Coverage {
    namespaces: HashMap<String, State>,
    /// A list that began before this was made has passed some objects by.
    made_after: ListId,
}

impl Coverage {
    pub fn new(namespaces: &[String], made_after: ListId) -> Self {
        Self {
            namespaces: namespaces.iter().map(|name| (name.clone(), State::Awaited)).collect(),
            made_after,
        }
    }

    /// Notes a finished list, and says whether that is news.
    pub fn listed(&mut self, namespace: &str, list: ListId) -> bool {
        list > self.made_after && self.set(namespace, State::Listed)
    }

    /// Notes a list that cannot be had, and says whether that is news.
    pub fn failed(&mut self, namespace: &str, reason: &str) -> bool {
        self.set(namespace, State::Unavailable(reason.to_owned()))
    }

    /// Whether there is nothing left to wait for.
    pub fn is_settled(&self) -> bool {
        self.namespaces.values().all(|state| *state != State::Awaited)
    }

    /// The answer to any read in `namespace`, if the store cannot speak for it.
    pub fn gap(&self, namespace: &str) -> Option<Reading> {
        let reason = match self.namespaces.get("").or_else(|| self.namespaces.get(namespace)) {
            Some(State::Listed) => return None,
            Some(State::Unavailable(reason)) => reason.clone(),
            Some(State::Awaited) => "the first list has not finished".to_owned(),
            None => format!("tagwire does not watch the namespace {namespace}"),
        };
        Some(Reading::unavailable(reason))
    }

    fn set(&mut self, namespace: &str, next: State) -> bool {
        let state = self
            .namespaces
            .get_mut(namespace)
            .filter(|state| ![&State::Listed, &next].contains(&&**state));
        state.map(|state| *state = next).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_unknown_until_a_whole_list_and_never_again() {
        let mut coverage = Coverage::new(&["shop".into()], ListId(1));
        assert!(!coverage.listed("shop", ListId(1)) && !coverage.is_settled());

        assert!(coverage.failed("shop", "forbidden") && coverage.is_settled());
        assert!(!coverage.failed("shop", "forbidden"));
        assert_eq!(coverage.gap("shop"), Some(Reading::unavailable("forbidden".into())));

        assert!(coverage.listed("shop", ListId(2)) && !coverage.failed("shop", "down"));
        assert_eq!(coverage.gap("shop"), None);
        assert!(coverage.gap("lab").is_some());
    }
}
