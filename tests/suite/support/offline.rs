//! Runs a real component through the host's own sandbox, store and grant check, with no cluster.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tagwire::BUNDLED;
use tagwire_core::{
    Digest,
    event::Event,
    health::Question,
    input::{
        Collection, ImageFacts, Inputs, Objection, Problem, Query, Reading, RegistryQuery,
        SourceKey, Subject, Trigger,
    },
    object::{Kind, Outline, Resource},
    plan::{Operation, Options, Request},
    queue::Priority,
};
use tagwire_engine::store::{CrossNamespace, Store, StoreSettings, StreamPolicy};
use tagwire_plugin::{
    CallContext, Config, Judgement, Origin, PlanCall, Plugin, PluginSet, StartError,
};
use tagwire_plugin_host::sandbox::{Cache, Compiler, Effort, Sandbox};
use tagwire_rig::manifests::{IMAGE_STREAM, tag_history};
use tokio::runtime::Runtime;

use super::{TAGWIRE, compile_cache};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static SANDBOX: LazyLock<Arc<Sandbox>> = LazyLock::new(|| Sandbox::new().unwrap());

/// A plugin, and the cluster that it is to believe in.
#[derive(Clone)]
pub struct Offline {
    pub plugin: Arc<Plugin>,
    pub circumstances: CallContext,
    others: Vec<Value>,
    registry: Option<Arc<Registry>>,
}

type Registry = dyn Fn(&RegistryQuery) -> Reading + Send + Sync;

/// What came of one object.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The tags that `index` named, sorted; `None` if the object is not kept.
    pub triggers: Option<Vec<String>>,
    /// The object after each write.
    pub writes: Vec<Value>,
    /// The object in the end.
    pub object: Value,
    pub requests: Vec<(Request, Options)>,
    /// Reports, and then Events.
    pub notes: Vec<Event>,
    pub run_again_after: Option<Duration>,
    pub needs_approval: bool,
    /// What was asked of registries.
    pub asked: Vec<Arc<RegistryQuery>>,
    pub error: Option<String>,
}

impl Offline {
    pub fn bundled(name: &str, yaml: &str) -> Result<Self, StartError> {
        let plugin = BUNDLED.iter().find(|own| own.name == name).unwrap();
        assert_eq!(plugin.digest, Digest::of(plugin.wasm));
        Self::load(plugin.wasm, Origin::Bundled, yaml)
    }

    pub fn load(wasm: &[u8], origin: Origin, yaml: &str) -> Result<Self, StartError> {
        let cache = Some(Cache::open(&compile_cache()).unwrap());
        let compiler = Compiler::new(TAGWIRE.into(), Duration::from_mins(5), cache);
        let (digest, config) = (Digest::of(wasm), Config::parse(yaml.as_bytes()).unwrap());
        let plugin = RUNTIME.block_on(async {
            let component = compiler.component(&SANDBOX, wasm, digest, Effort::Full).await.unwrap();
            let guest = SANDBOX.prepare(&component, &config.settings, config.limits, None).unwrap();
            Plugin::start(guest, digest, origin, config).await
        })?;
        let circumstances = CallContext { now: SystemTime::UNIX_EPOCH, failed_attempts: 0 };
        Ok(Self { plugin: Arc::new(plugin), circumstances, others: Vec::new(), registry: None })
    }

    /// The same, with one more object in the cluster.
    pub fn with(&self, object: Value) -> Self {
        let mut copy = self.clone();
        copy.others.push(object);
        copy
    }

    /// The same, with the stream `[NAMESPACE/]NAME`, whose repository is `internal/NAME`.
    pub fn with_stream(&self, name: &str, tags: &[(&str, &str)]) -> Self {
        let (namespace, name) = name.split_once('/').unwrap_or(("shop", name));
        let tags: Vec<_> = tags.iter().map(|(tag, image)| tag_history(tag, image)).collect();
        let mut stream = IMAGE_STREAM.named(name);
        stream["metadata"]["namespace"] = json!(namespace);
        stream["status"] =
            json!({"dockerImageRepository": format!("internal/{name}"), "tags": tags});
        self.with(stream)
    }

    /// The same, where every registry answers like this.
    pub fn with_registry(
        &self,
        answer: impl Fn(&RegistryQuery) -> Reading + Send + Sync + 'static,
    ) -> Self {
        Self { registry: Some(Arc::new(answer)), ..self.clone() }
    }

    /// The same, where every repository has these tags, each with the [`digest_of`] its name.
    pub fn with_tags(&self, tags: &[&str]) -> Self {
        let mut tags: Vec<_> = tags.iter().map(|&tag| tag.to_owned()).collect();
        tags.sort();
        self.with_registry(move |query| match &query.subject {
            Subject::Tags => Reading::Present(json!({"tags": tags}).to_string().into()),
            Subject::Digest(wanted) => match tags
                .iter()
                .find(|tag| *tag == wanted || digest_of(tag) == *wanted)
            {
                Some(tag) => Reading::Present(json!({"digest": digest_of(tag)}).to_string().into()),
                None => Reading::Absent(format!("{}:{wanted} does not exist", query.repository)),
            },
            Subject::Image(_) | Subject::Signatures(_) => {
                Reading::Unknown(Problem { reason: ImageFacts::NOT_GIVEN, message: String::new() })
            }
            Subject::Pushes => Reading::Present(json!({"pushes": []}).to_string().into()),
        })
    }

    pub fn run(&self, object: &Value) -> Outcome {
        let mut outcome = Outcome { object: in_shop(object), ..Outcome::default() };
        outcome.error = RUNTIME
            .block_on(self.index_and_react(&mut outcome))
            .err()
            .map(|error| format!("{error:?}: {error}"));
        outcome
    }

    /// Calls `health` once, with these inputs.
    pub fn judge(
        &self,
        object: &Value,
        question: &Question,
        inputs: Arc<dyn Inputs>,
    ) -> Result<Judgement, String> {
        let (resource, json) = (resource(object), in_shop(object).to_string());
        let object = Outline::parse(&resource, &json).unwrap().to_object(true);
        let judging = self.plugin.health(&object, question, inputs, self.circumstances);
        RUNTIME.block_on(judging).map_err(|error| error.to_string())
    }

    async fn index_and_react(
        &self,
        outcome: &mut Outcome,
    ) -> Result<(), tagwire_plugin::ReactError> {
        let (resource, json) = (resource(&outcome.object), outcome.object.to_string());
        let outline = Outline::parse(&resource, &json).unwrap();
        let Some(handles) = self.plugin.handling(&outline) else { return Ok(()) };
        let object = outline.to_object(handles.status);

        let (versions, inputs) = ((&object, &object), Arc::new(self.inputs()));
        let (indexed, reaction) =
            self.plugin.index(versions, Some(inputs.clone()), self.circumstances).await?;
        outcome.notes = indexed.reports;
        let Some(triggers) = indexed.triggers else { return Ok(()) };
        outcome.triggers.insert(triggers.iter().map(describe).collect()).sort();

        let decision = match reaction {
            Some(reaction) => reaction.result?,
            None => {
                self.plugin
                    .decide(PlanCall::React, versions, inputs.clone(), self.circumstances)
                    .await?
            }
        };
        outcome.asked.clone_from(&inputs.asked.lock());
        outcome.notes.extend(decision.reports);
        outcome.run_again_after = decision.run_again_after;
        outcome.needs_approval = decision.diff.needs_approval;
        for operation in decision.diff.operations {
            match operation {
                Operation::Write(write, _) => {
                    json_patch::patch(&mut outcome.object, &write.patch).unwrap();
                    outcome.writes.push(outcome.object.clone());
                }
                Operation::Request(request, options) => outcome.requests.push((request, options)),
                Operation::Event(note) => outcome.notes.push(note),
                Operation::Notify(message) => panic!("no bundled plugin sends {message:?}"),
            }
        }
        Ok(())
    }

    fn inputs(&self) -> StoredInputs {
        let policy = StreamPolicy { cross_namespace: CrossNamespace::Any, internal_registry: None };
        let store = Store::new(StoreSettings { streams: policy, ..StoreSettings::default() });
        store.install(&PluginSet {
            plugins: vec![Arc::clone(&self.plugin)],
            ..PluginSet::default()
        });
        let others: Vec<_> = self.others.iter().map(in_shop).collect();
        for watch in store.watches() {
            let list = store.begin_list();
            for other in others.iter().filter(|other| resource(other).kind == watch.selection.kind)
            {
                let (resource, json) = (resource(other), other.to_string());
                store.observe(
                    &watch,
                    Outline::parse(&resource, &json).unwrap(),
                    list,
                    Priority::Live,
                );
            }
            store.end_list(&watch, list);
        }
        StoredInputs {
            store,
            plugin: Arc::clone(&self.plugin),
            others,
            registry: self.registry.clone(),
            asked: Mutex::default(),
        }
    }
}

impl Outcome {
    /// Each note as `SEVERITY REASON: MESSAGE`.
    pub fn lines(&self) -> Vec<String> {
        self.notes
            .iter()
            .map(|note| format!("{:?} {}: {}", note.severity, note.reason.as_str(), note.message))
            .collect()
    }

    /// Checks that the call succeeded, and that each note contains its counterpart in `expected`.
    #[track_caller]
    pub fn assert_notes(&self, expected: &[&str], case: impl std::fmt::Display) {
        assert_eq!(self.error, None, "{case}");
        let lines = self.lines();
        let agree = lines.len() == expected.len()
            && lines.iter().zip(expected).all(|(line, part)| line.contains(part));
        assert!(agree, "{case}: expected {expected:?}, got {lines:#?}");
    }
}

struct StoredInputs {
    store: Arc<Store>,
    plugin: Arc<Plugin>,
    others: Vec<Value>,
    registry: Option<Arc<Registry>>,
    asked: Mutex<Vec<Arc<RegistryQuery>>>,
}

impl Inputs for StoredInputs {
    fn objection(&self, _: &str) -> Option<Objection> {
        None
    }

    fn read(&self, query: &Query) -> Reading {
        if let (Query::Source(SourceKey::Registry(query)), Some(registry)) = (query, &self.registry)
        {
            self.asked.lock().push(Arc::clone(query));
            return registry(query);
        }
        self.store.read(&self.plugin, "shop", query).unwrap_or_else(|| {
            let is_asked_for = |other: &&Value| {
                *query
                    == Query::Object(
                        Collection::new(resource(other).kind.clone(), "shop"),
                        other["metadata"]["name"].as_str().unwrap().into(),
                    )
            };
            let found = self.others.iter().find(is_asked_for);
            found.map_or(Reading::Absent("no such object".into()), |other| {
                Reading::Present(other.to_string().into())
            })
        })
    }
}

pub fn digest_of(text: &str) -> String {
    format!("sha256:{}", Digest::of(text.as_bytes()))
}

fn in_shop(object: &Value) -> Value {
    let mut placed = json!({"metadata": {"namespace": "shop", "uid": format!("uid-of-{}", object["metadata"]["name"].as_str().unwrap())}});
    json_patch::merge(&mut placed, object);
    placed
}

fn resource(object: &Value) -> Arc<Resource> {
    let kind: Kind = serde::Deserialize::deserialize(object).unwrap();
    Arc::new(Resource { kind, plural: String::new(), namespaced: true, has_status: true })
}

fn describe(trigger: &Trigger) -> String {
    let Trigger::Tag(tag) = trigger else { panic!("`index` cannot name {trigger:?}") };
    tag.to_string()
}
