//! From an annotated object to the containers that follow something, and faults in the rest.

use tagwire_sdk::{Access, Container, Object, Reference, Workloads};

use crate::rule::Rule;

/// The rule for all containers. With `.NAME` after it, the rule for one.
pub const FOLLOW: &str = "tagwire.dev/follow";
const INTERVAL: &str = "tagwire.dev/poll-interval";

pub struct Follower<'a> {
    pub container: Container<'a>,
    pub image: Reference,
    pub rule: Rule,
    /// The rule as its author wrote it.
    pub written: &'a str,
}

#[derive(Default)]
pub struct Reading<'a> {
    pub followers: Vec<Follower<'a>>,
    pub access: Access,
    pub faults: Vec<String>,
}

impl<'a> Reading<'a> {
    pub fn of(object: &'a Object, workloads: &Workloads) -> Self {
        let Some(pod) = workloads.pod_spec(object) else {
            return Self {
                faults: vec![format!("{FOLLOW} finds no pod spec in this object")],
                ..Self::default()
            };
        };
        let mut reading = Self { access: Access::of(&pod), ..Self::default() };
        match object.annotation(INTERVAL).map(|text| (text, humantime::parse_duration(text.trim())))
        {
            Some((_, Ok(interval))) => reading.access = reading.access.every(interval),
            Some((text, Err(_))) => reading.faults.push(format!(
                "{INTERVAL} is {text:?}, so the default applies; write one such as 30s or 5m"
            )),
            None => {}
        }

        let containers = pod.containers();
        let names: Vec<_> = containers.iter().map(|container| container.name).collect();
        let is_known = |rest: &str| {
            rest.is_empty() || rest.strip_prefix('.').is_some_and(|name| names.contains(&name))
        };
        let stray = object
            .annotations()
            .find(|(key, _)| key.strip_prefix(FOLLOW).is_some_and(|rest| !is_known(rest)));
        if let Some((key, _)) = stray {
            let consequence = if object.annotation(FOLLOW).is_some() {
                format!(", so {FOLLOW} is ignored too")
            } else {
                String::new()
            };
            reading.faults.push(format!(
                "{key} names no container{consequence}; write {FOLLOW}.NAME with one of {names:?}"
            ));
        }

        for container in containers {
            let own = format!("{FOLLOW}.{}", container.name);
            // A stray key may have been meant to exempt this very container from the general rule.
            let general =
                || object.annotation(FOLLOW).filter(|_| stray.is_none()).map(|rule| (FOLLOW, rule));
            let Some((key, written)) =
                object.annotation(&own).map(|rule| (own.as_str(), rule)).or_else(general)
            else {
                continue;
            };
            match Follower::new(container, key, written.trim()) {
                Ok(follower) => reading.followers.extend(follower),
                Err(fault) => reading.faults.push(fault),
            }
        }
        reading
    }
}

impl<'a> Follower<'a> {
    fn new(container: Container<'a>, key: &str, written: &'a str) -> Result<Option<Self>, String> {
        if written == "off" {
            return Ok(None);
        }
        let rule =
            Rule::parse(written).map_err(|fault| format!("{key} is {written:?}: {fault}"))?;
        let unusable = |fault: &dyn std::fmt::Display| {
            format!(
                "container {:?} cannot follow its image {:?}: {fault}",
                container.name, container.image
            )
        };
        let image: Reference = container
            .image
            .parse()
            .map_err(|fault| unusable(&format!("{fault}; name the repository to follow")))?;
        if matches!(rule, Rule::Digest) && image.effective_tag().is_none() {
            return Err(unusable(&"it has no tag; write REPOSITORY:TAG"));
        }
        Ok(Some(Self { container, image, rule, written }))
    }
}
