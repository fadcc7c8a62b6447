//! A plugin whose code is a closure, for the unit tests of the crates that call or load plugins.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use tagwire_core::{Digest, health::Verdict, input::Inputs, object::Object};

use crate::{
    CallContext, CallError, CallOutput, Config, Description, Guest, Origin, PlanCall, Plugin,
    Reaction, Readable,
};

type Script =
    dyn Fn(&Object, &dyn Inputs, &PlanCall) -> Result<CallOutput, CallError> + Send + Sync;

/// A guest whose `index` keeps every object, and whose `react` and `gate` run one closure.
pub struct ScriptedGuest {
    /// What `describe` returns.
    pub description: String,
    /// What `react` and `gate` do.
    pub script: Box<Script>,
}

#[async_trait]
impl Guest for ScriptedGuest {
    fn has_gate(&self) -> bool {
        true
    }

    fn has_health(&self) -> bool {
        true
    }

    async fn describe(&self) -> Result<String, CallError> {
        Ok(self.description.clone())
    }

    async fn index(
        &self,
        object: &Object,
        then_react: Option<(Arc<dyn Inputs>, Readable)>,
        _: CallContext,
    ) -> Result<(CallOutput, Option<Reaction<CallOutput, CallError>>), CallError> {
        let reaction = then_react.map(|(inputs, _)| Reaction {
            result: (self.script)(object, &*inputs, &PlanCall::React),
            duration: Duration::ZERO,
        });
        Ok((CallOutput { triggers: Some(HashSet::new()), ..CallOutput::default() }, reaction))
    }

    async fn plan(
        &self,
        call: PlanCall,
        object: &Object,
        inputs: Arc<dyn Inputs>,
        _: Readable,
        _: CallContext,
    ) -> Result<CallOutput, CallError> {
        (self.script)(object, &*inputs, &call)
    }
}

/// A plugin that handles Deployments and has all that it asks for, with `patch` merged into its
/// description.
pub fn plugin(
    patch: &Value,
    script: impl Fn(&Object, &dyn Inputs) -> Result<CallOutput, CallError> + Send + Sync + 'static,
) -> Arc<Plugin> {
    scripted(patch, Box::new(move |object, inputs, _| script(object, inputs)))
}

/// Likewise, a gate for Deployments. Its script is given the JSON of the proposal.
pub fn gate(
    patch: &Value,
    script: impl Fn(&Object, &str) -> Result<CallOutput, CallError> + Send + Sync + 'static,
) -> Arc<Plugin> {
    let gates = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let mut description = json!({"name": "gate", "handles": [], "gates": gates});
    json_patch::merge(&mut description, patch);
    scripted(
        &description,
        Box::new(move |object, _, call| match call {
            PlanCall::Gate(proposal) => script(object, proposal),
            PlanCall::React | PlanCall::Health(_) => Ok(CallOutput::default()),
        }),
    )
}

/// Likewise, a judge of any kind's health. Its script is given the JSON of the update.
#[expect(clippy::missing_panics_doc, reason = "a panic fails the test")]
pub fn judge(script: impl Fn(&Object, &Value) -> Verdict + Send + Sync + 'static) -> Arc<Plugin> {
    scripted(
        &json!({"name": "judge", "handles": [], "judgesAnyKind": true}),
        Box::new(move |object, _, call| {
            let PlanCall::Health(update) = call else { return Ok(CallOutput::default()) };
            let verdict = Some(script(object, &serde_json::from_str(update).unwrap()));
            Ok(CallOutput { verdict, ..CallOutput::default() })
        }),
    )
}

fn scripted(patch: &Value, script: Box<Script>) -> Arc<Plugin> {
    let handles = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let mut description = json!({"name": "scripted", "version": "1", "handles": handles});
    json_patch::merge(&mut description, patch);
    let description = description.to_string();
    Arc::new(Plugin {
        description: Description::parse(&description).unwrap(),
        digest: Digest::of(description.as_bytes()),
        origin: Origin::Bundled,
        config: Config::default(),
        guest: Arc::new(ScriptedGuest { description, script }),
    })
}
