//! The commands that create and remove a directive.

use jiff::Timestamp;

use super::{Action, DirectiveSpec};
use crate::text::shell_word;

impl DirectiveSpec {
    /// The command that removes this directive, whose object is `name` in `namespace`.
    pub fn removal(&self, namespace: &str, name: &str) -> String {
        match (self.action, self.arguments(namespace)) {
            (Action::Hold, Some(arguments)) => format!("tagwire resume{arguments}"),
            (Action::Block, Some(arguments)) => format!("tagwire unblock{arguments} --only"),
            _ if namespace.is_empty() => format!("kubectl delete clusterdirective {name}"),
            _ => format!("kubectl delete directive -n {namespace} {name}"),
        }
    }

    /// The command that creates this hold or block in `namespace`, if one can.
    pub fn creation(&self, namespace: &str, now: Timestamp) -> Option<String> {
        let verb = if self.action == Action::Hold { "hold" } else { "block" };
        let reason = Some(&self.reason).filter(|reason| !reason.is_empty());
        let reason =
            reason.map(|reason| format!(" --reason={}", shell_word(reason))).unwrap_or_default();
        let duration = match self.until.map(|until| until.as_second() - now.as_second()) {
            None => String::new(),
            Some(seconds @ 1..) if self.action == Action::Hold => format!(" --for {seconds}s"),
            Some(_) => return None,
        };
        Some(format!("tagwire {verb}{}{reason}{duration}", self.arguments(namespace)?))
    }

    /// `None` for a directive that somebody has written, and that no command line describes.
    fn arguments(&self, namespace: &str) -> Option<String> {
        let is_plain = |target: &super::Target| {
            target.uid.is_none() && self.selector.is_empty() && !namespace.is_empty()
        };
        if self.images.len() > 1 || !self.target.as_ref().is_none_or(is_plain) {
            return None;
        }
        let mut words = Vec::new();
        for image in &self.images {
            words.extend((self.action != Action::Block).then(|| "--image".to_owned()));
            words.push(image.to_string());
        }
        if let Some(target) = &self.target {
            // Kinds of several groups may have one name.
            let is_familiar = ["", "apps", "batch"].contains(&target.group.as_str());
            let group = if is_familiar { String::new() } else { format!(".{}", target.group) };
            words.push(format!("{}{group}/{}", target.kind.to_ascii_lowercase(), target.name));
        }
        if !self.selector.is_empty() {
            words.extend(["-l".to_owned(), self.selector.to_string()]);
        }
        match namespace {
            "" => words.push("-A".to_owned()),
            namespace => words.extend(["-n".to_owned(), namespace.to_owned()]),
        }
        Some(words.iter().flat_map(|word| [" ".into(), shell_word(word)]).collect())
    }
}
