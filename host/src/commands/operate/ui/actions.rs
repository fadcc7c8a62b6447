//! What the page does. Each action has a preview that says exactly what it will do.
//!
//! An action runs the command that a person would type, so the two cannot differ. It names its image
//! in full, so a tag that moves after the preview changes nothing about it.

use std::{process::Stdio, sync::Arc};

use anyhow::{Context, anyhow};
use axum::{body::Bytes, extract::State, response::Response};
use serde::Deserialize;
use serde_json::json;
use tagwire_core::{
    directive::{self, AWAITING_APPROVAL, Directive, ImagePattern},
    inquiry::ObjectStatus,
    object::Key,
    rollout::Rollout,
    text::shell_word,
};
use tokio::process::Command;

use super::{
    super::{describe, rollout},
    Failure, Session, reply,
    views::{checked_namespace, followers, get},
};
use crate::flags::{compile::this_program, values};

/// How many objects a preview names.
const MAX_NAMED: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    #[serde(flatten)]
    action: Action,
    /// Empty for all.
    namespace: String,
    /// As `KIND/NAME`. Without it, the action is for the whole namespace.
    object: Option<String>,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
enum Action {
    Approve {
        image: ImagePattern,
    },
    Hold {
        duration: Option<String>,
    },
    Block {
        image: ImagePattern,
    },
    Rollback {
        image: ImagePattern,
    },
    /// Removes the hold or the block with this name.
    Lift {
        name: String,
    },
    ResumeRollout {
        name: String,
    },
    AbortRollout {
        name: String,
    },
}

pub(super) async fn preview(
    State(session): State<Arc<Session>>,
    body: Bytes,
) -> Result<Response, Failure> {
    let request = Request::parse(&body)?;
    let effects = request.effects(&session).await?;
    let command = if let Action::Lift { name } = &request.action {
        let directive = find_directive(&session, &request.namespace, name).await?;
        directive.spec.clone().map_err(|error| anyhow!(error))?.removal(&request.namespace, name)
    } else {
        let words = request.arguments(&[]);
        let words = words.iter().filter(|word| *word != "--").map(|word| shell_word(word));
        words.fold("tagwire".to_owned(), |line, word| line + " " + &word)
    };
    reply(&json!({"effects": effects, "command": command}))
}

pub(super) async fn run(
    State(session): State<Arc<Session>>,
    body: Bytes,
) -> Result<Response, Failure> {
    let request = Request::parse(&body)?;
    // Closing the page must not stop a rollback half way.
    let lines = tokio::spawn(async move {
        let Action::Lift { name } = &request.action else {
            return execute(&session, &request.arguments(&[])).await;
        };
        let directive = find_directive(&session, &request.namespace, name).await?;
        session.api.delete_directive(&directive.key).await?;
        Ok(vec![format!("Removed {}", directive.key)])
    });
    reply(&json!({"lines": lines.await??}))
}

impl Request {
    fn parse(body: &[u8]) -> Result<Self, Failure> {
        let request: Self = serde_json::from_slice(body).map_err(Failure::bad_request)?;
        checked_namespace(&request.namespace)?;
        if let Action::Hold { duration: Some(duration) } = &request.action {
            values::period(duration).map_err(Failure::bad_request)?;
        }
        Ok(request)
    }

    /// The user's text is only ever the value of a flag, or comes after `--`.
    fn arguments(&self, flags: &[&str]) -> Vec<String> {
        let (command, value, operand) = match &self.action {
            Action::Approve { image } => ("approve", Some(format!("--image={image}")), None),
            Action::Hold { duration } => {
                ("hold", duration.as_ref().map(|own| format!("--for={own}")), None)
            }
            Action::Block { image } => ("block", None, Some(image.to_string())),
            Action::Rollback { image } => ("rollback", Some(format!("--image={image}")), None),
            Action::ResumeRollout { name } => ("rollout resume", None, Some(name.clone())),
            Action::AbortRollout { name } => ("rollout abort", None, Some(name.clone())),
            Action::Lift { .. } => return Vec::new(),
        };
        let scope = match &*self.namespace {
            "" => "-A".to_owned(),
            namespace => format!("--namespace={namespace}"),
        };
        let reason = Some(self.reason.trim()).filter(|own| !own.is_empty());
        let mut words: Vec<_> =
            command.split(' ').chain(flags.iter().copied()).map(String::from).collect();
        words.extend(
            [Some(scope), value, reason.map(|own| format!("--reason={own}"))].into_iter().flatten(),
        );
        words.extend([Some("--".to_owned()), operand, self.object.clone()].into_iter().flatten());
        words
    }

    /// What the action will do, in whole sentences.
    async fn effects(&self, session: &Session) -> anyhow::Result<Vec<String>> {
        let key = match &self.object {
            Some(object) => Some(get(&session.api, &self.namespace, object).await?.key().clone()),
            None => None,
        };
        let scope = match (&key, &*self.namespace) {
            (Some(key), _) => key.to_string(),
            (None, "") => "every object in every namespace".into(),
            (None, namespace) => format!("every object in {namespace}"),
        };
        let listed = async |image, is_meant: fn(&ObjectStatus, &ImagePattern) -> bool| {
            self.name_followers(session, key.as_ref(), |own| is_meant(own, image)).await
        };
        Ok(match &self.action {
            Action::Approve { image } => vec![
                format!("{image} is approved for {scope}. Later images need their own approval."),
                format!(
                    "Waiting for this approval now: {}.",
                    listed(image, awaits_approval).await?
                ),
                "It goes in as soon as the remaining checks let it.".into(),
            ],
            Action::Hold { duration } => vec![
                match duration {
                    Some(duration) => format!("tagwire writes nothing to {scope} for {duration}."),
                    None => format!("tagwire writes nothing to {scope} until somebody resumes."),
                },
                "That also stops automatic rollbacks. What runs now keeps running.".into(),
            ],
            Action::Block { image } => vec![
                format!("{image} is blocked for {scope}, until somebody unblocks it."),
                format!("These have it now, and keep it: {}.", listed(image, runs).await?),
            ],
            Action::Rollback { image } => {
                let mut lines = execute(session, &self.arguments(&["--dry-run"])).await?;
                lines.push(format!(
                    "{image} is then blocked for {scope}. No check or hold applies."
                ));
                lines
            }
            Action::Lift { name } => {
                lifting(&*find_directive(session, &self.namespace, name).await?)?
            }
            Action::ResumeRollout { name } => {
                let Rollout { spec, .. } = find_rollout(session, &self.namespace, name).await?;
                let (image, policy) = (spec.image, spec.policy);
                vec![format!(
                    "{image} is unblocked for the policy {policy}, and begins again with the first wave."
                )]
            }
            Action::AbortRollout { name } => {
                let Rollout { spec, status, .. } =
                    find_rollout(session, &self.namespace, name).await?;
                vec![
                    format!(
                        "The rollout stops, and {} is blocked for the policy {}.",
                        spec.image, spec.policy
                    ),
                    format!(
                        "The controller rolls back those that have it, which are {} now.",
                        status.updated
                    ),
                ]
            }
        })
    }

    async fn name_followers(
        &self,
        session: &Session,
        only: Option<&Key>,
        is_meant: impl Fn(&ObjectStatus) -> bool,
    ) -> anyhow::Result<String> {
        let objects = followers(session, &self.namespace).await?.0.objects;
        let within = objects.iter().filter(|own| only.is_none_or(|key| own.object == **key));
        let mut names: Vec<_> =
            within.filter(|own| is_meant(own)).map(|own| own.object.to_string()).collect();
        names.dedup();
        let more = names.split_off(names.len().min(MAX_NAMED)).len();
        Ok(match (names.join(", "), more) {
            (names, _) if names.is_empty() => "none".into(),
            (names, 0) => names,
            (names, more) => format!("{names} and {more} more"),
        })
    }
}

fn awaits_approval(status: &ObjectStatus, image: &ImagePattern) -> bool {
    let mut waiting =
        status.candidates.iter().filter(|own| own.why.reason == AWAITING_APPROVAL.as_str());
    waiting.any(|own| image.is_exactly(&own.image))
}

fn runs(status: &ObjectStatus, image: &ImagePattern) -> bool {
    status.places.iter().any(|place| image.matches(&place.image))
}

fn lifting(Directive { key, spec, .. }: &Directive) -> anyhow::Result<Vec<String>> {
    let spec = spec.as_ref().map_err(|error| anyhow!("{key} cannot be read: {error}"))?;
    let (what, consequence) = match spec.action {
        directive::Action::Hold => ("hold", "Updates that wait for it go ahead at once"),
        directive::Action::Block => ("block", "The image can go in again at once"),
        directive::Action::Approve => ("approval", "The image waits again"),
    };
    Ok(vec![
        format!("The {what} on {} is removed.", describe(&key.namespace, spec)),
        format!("{consequence}, unless another check or directive applies."),
    ])
}

async fn find_directive(
    session: &Session,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Arc<Directive>> {
    let all = session.api.directives(namespace).await?;
    all.into_iter().find(|own| *own.key.name == *name).context("it has been removed already")
}

async fn find_rollout(session: &Session, namespace: &str, name: &str) -> anyhow::Result<Rollout> {
    let mut all = rollout::list(&session.api, namespace).await?.into_iter();
    let is_it = |own: &Rollout| (&*own.key.namespace, &*own.key.name) == (namespace, name);
    all.find(is_it).context("that rollout no longer exists")
}

/// Runs a command of this program, and returns what it has printed.
async fn execute(session: &Session, arguments: &[String]) -> anyhow::Result<Vec<String>> {
    let mut command = Command::new(this_program()?);
    command.args(arguments).envs(session.cluster.to_environment()).stdin(Stdio::null());
    let output = command.output().await.context("the command cannot be run")?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    anyhow::ensure!(output.status.success(), "{}", printed.trim());
    Ok(printed.lines().map(String::from).collect())
}
