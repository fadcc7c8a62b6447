//! Carrying out a checked plan, on the object that it was made from and on no other.

use std::sync::Arc;

use serde_json::json;

use crate::{
    api::{Api, ApiError, Change},
    object::Object,
    plan::{Guard, Meaning, Note, Operation, Options, Part, Request, Write},
    text::printable,
};

/// How a plan ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Applied {
    /// Every step was taken.
    Done,
    /// The object, a tag or the plugin has changed, or the object is gone. The rest was not sent.
    Stale,
    /// The server gave an answer that the plugin takes as a reason to wait.
    Waiting(String),
    /// A step failed, and that has been reported.
    Failed {
        /// Whether the plugin wants no retry.
        permanent: bool,
    },
}

/// The part of the host that a plan is applied for.
pub trait Witness: Sync {
    /// Whether the plan may still be applied. Asked before each request.
    fn is_current(&self) -> bool;

    /// Whether the API server still gives the tags that the plan was made from.
    fn confirm_inputs(&self) -> impl Future<Output = Result<bool, ApiError>> + Send;

    /// A request has been carried out.
    fn wrote(&self);

    /// Something to tell the object's owner.
    fn note(&self, note: Note);
}

/// Why an operation did not go through.
enum Setback {
    Stale,
    /// The server's answer to the operation itself.
    Answer(ApiError),
    /// An error on the way there, which the plugin's reading of answers does not apply to.
    Detour(ApiError),
}

/// Takes `operations` in order, until one fails.
pub async fn apply(
    api: &Api,
    object: &Arc<Object>,
    operations: Vec<Operation>,
    witness: &impl Witness,
) -> Applied {
    let mut run = Run { api, witness, object: Arc::clone(object), is_confirmed: false };
    let mut failure = None;
    for operation in operations {
        let is_independent = operation.options().is_some_and(|options| options.independent);
        if failure.is_some() && !is_independent {
            break;
        }
        let (result, options) = match &operation {
            _ if !witness.is_current() => return Applied::Stale,
            Operation::Write(write, options) => (run.write(write).await, options),
            Operation::Request(request, options) => (run.request(request).await, options),
            Operation::Event(note) => {
                witness.note(note.clone());
                continue;
            }
        };
        let error = match result {
            Ok(()) => {
                witness.wrote();
                tracing::info!(change = %printable(&operation.to_string(), 2048), "applied");
                continue;
            }
            Err(Setback::Stale) => return Applied::Stale,
            Err(Setback::Detour(error)) => error,
            Err(Setback::Answer(error)) => match meaning(&error, options) {
                Meaning::Success => continue,
                Meaning::Wait(reason) => return failure.unwrap_or(Applied::Waiting(reason)),
                Meaning::Failure => error,
            },
        };
        report(witness, &operation, options, &error);
        let is_retryable =
            !options.permanent || failure == Some(Applied::Failed { permanent: false });
        failure = Some(Applied::Failed { permanent: !is_retryable });
        if !is_independent {
            break;
        }
    }
    failure.unwrap_or(Applied::Done)
}

fn meaning(error: &ApiError, options: &Options) -> Meaning {
    match error {
        ApiError::Refused { code, message } => options.meaning(*code, message),
        _ => Meaning::Failure,
    }
}

fn report(witness: &impl Witness, operation: &Operation, options: &Options, error: &ApiError) {
    // The cause goes first, since a long list of changes would push it past the cut.
    let fallback = Note::warning("UpdateFailed", &format!("{error}, when trying to {operation}"));
    tracing::warn!(error = %fallback.message, "a step failed");
    let chosen = options.failure_notes(&error.to_string());
    if chosen.is_empty() {
        witness.note(fallback);
    }
    for note in chosen {
        witness.note(note);
    }
}

struct Run<'a, W> {
    api: &'a Api,
    witness: &'a W,
    /// The version that the next step must find: the plan's own, or what its last write made of that.
    object: Arc<Object>,
    /// Whether [`Self::confirm`] has passed.
    is_confirmed: bool,
}

impl<W: Witness> Run<'_, W> {
    async fn write(&mut self, write: &Write) -> Result<(), Setback> {
        let guard = Guard::of(&self.object).map_err(garbled)?;
        let path = match write.part {
            Part::Main => self.object.path(),
            Part::Status => format!("{}/status", self.object.path()),
        };
        match self
            .api
            .change(Change::JsonPatch, &path, guard.around(&write.patch).map_err(garbled)?)
            .await
        {
            Ok(written) => {
                self.object = Arc::new(self.object.parse_version(&written).map_err(garbled)?);
                if !write.images.is_empty() {
                    self.witness.note(Note::normal("ImageUpdated", &format!("Set {write}")));
                }
                Ok(())
            }
            // A failed test is a bare 422, as are some faults of the patch. The object tells which.
            Err(error @ ApiError::Refused { code: 404 | 409 | 422, .. }) => {
                let newest = self.newest().await?;
                let is_same = Guard::of(&newest).map_err(garbled)? == guard;
                Err(if is_same { Setback::Answer(error) } else { Setback::Stale })
            }
            Err(error) => Err(Setback::Answer(error)),
        }
    }

    async fn request(&mut self, request: &Request) -> Result<(), Setback> {
        self.confirm().await?;

        let namespace = &self.object.key().namespace;
        let resource = async |kind| self.api.namespaced(kind).await.map_err(Setback::Detour);
        let (change, path, body) = match request {
            Request::Create { kind, object } => (
                Change::Create,
                resource(kind).await?.collection_path(namespace),
                object.to_string(),
            ),
            Request::Patch { kind, name, patch } => {
                (Change::MergePatch, resource(kind).await?.path(namespace, name), patch.to_string())
            }
            Request::Delete { kind, name, uid } => {
                // Some kinds would otherwise leave their dependents behind.
                let options =
                    json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
                (Change::Delete, resource(kind).await?.path(namespace, name), options.to_string())
            }
            Request::Post { subresource, body } => {
                (Change::Create, format!("{}/{subresource}", self.object.path()), body.to_string())
            }
        };
        if !self.witness.is_current() {
            return Err(Setback::Stale);
        }
        self.api.change(change, &path, body.into()).await.map(drop).map_err(Setback::Answer)
    }

    /// No guard can ride on a request, and a later plan cannot take it back as it can a patch. So
    /// before the first one, the object and its tags are read afresh.
    async fn confirm(&mut self) -> Result<(), Setback> {
        if !self.is_confirmed {
            let is_fresh = self.newest().await?.fingerprint() == self.object.fingerprint()
                && self.witness.confirm_inputs().await.map_err(Setback::Detour)?;
            if !is_fresh {
                return Err(Setback::Stale);
            }
            self.is_confirmed = true;
        }
        Ok(())
    }

    async fn newest(&self) -> Result<Object, Setback> {
        let json = self.api.get(&self.object.path()).await.map_err(Setback::Detour)?;
        self.object.parse_version(&json.ok_or(Setback::Stale)?).map_err(garbled)
    }
}

fn garbled(error: impl std::error::Error) -> Setback {
    Setback::Detour(ApiError::garbled(error))
}
