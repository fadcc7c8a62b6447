//! A config's image change triggers.

use serde::Deserialize;
use tagwire_sdk::{Object, StreamTag, Value, decode};

const STRATEGIES: [&str; 3] = ["sourceStrategy", "dockerStrategy", "customStrategy"];

/// An image change trigger.
pub struct Trigger {
    /// The reference as it is written, which is how the server recognizes it.
    pub from: Value,
    pub source: StreamTag,
    pub is_paused: bool,
    /// The image that was last built for; empty if none was.
    pub last_image: String,
}

/// What a config's `spec.triggers` amount to.
#[derive(Default)]
pub struct Reading {
    pub triggers: Vec<Trigger>,
    pub faults: Vec<String>,
}

/// A trigger's `imageChange`, or its entry in `status.imageChangeTriggers`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    from: Source,
    paused: bool,
    #[serde(rename = "lastTriggeredImageID")]
    last_image: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    kind: String,
    name: String,
    namespace: String,
}

impl Reading {
    pub fn of(config: &Object) -> Self {
        Self::try_of(config)
            .unwrap_or_else(|fault| Self { triggers: Vec::new(), faults: vec![fault] })
    }

    fn try_of(config: &Object) -> Result<Self, String> {
        let entries: Vec<Value> = decode(&config["spec"]["triggers"], "spec.triggers")?;
        let built: Vec<Entry> =
            decode(&config["status"]["imageChangeTriggers"], "status.imageChangeTriggers")?;

        let mut reading = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            if entry["imageChange"].is_null() && entry["type"] != "ImageChange" {
                continue;
            }
            let place = format!("spec.triggers[{index}].imageChange");
            match Trigger::new(config, &entry["imageChange"], &built, &place) {
                Ok(trigger) if reading.has_active(&trigger.source) => {
                    reading.faults.push(format!(
                        "{place}: an earlier trigger follows {} too; remove one",
                        trigger.source
                    ));
                }
                Ok(trigger) => reading.triggers.push(trigger),
                Err(fault) => reading.faults.push(fault),
            }
        }
        Ok(reading)
    }

    fn has_active(&self, source: &StreamTag) -> bool {
        self.triggers.iter().any(|trigger| !trigger.is_paused && trigger.source == *source)
    }
}

impl Trigger {
    fn new(config: &Object, written: &Value, built: &[Entry], place: &str) -> Result<Self, String> {
        let entry: Entry = decode(written, place)?;
        let strategy = STRATEGIES
            .iter()
            .map(|name| &config["spec"]["strategy"][name])
            .find(|found| !found.is_null());
        let from = strategy
            .filter(|_| written["from"].is_null())
            .map_or(&written["from"], |strategy| &strategy["from"]);
        let Source { kind, name, namespace } = decode(from, "the strategy's from")?;
        if name.is_empty() {
            return Err(format!(
                "{place}: neither it nor the strategy names an image; set from.name to STREAM:TAG"
            ));
        }
        if !matches!(kind.as_str(), "" | "ImageStreamTag") {
            return Err(format!(
                "{place}: the image's kind is {kind:?}; only \"ImageStreamTag\" can be followed"
            ));
        }

        // Versions before 4.8 kept the last image in the spec. It goes stale there, so the status wins.
        let recorded =
            built.iter().find(|entry| entry.from.name == name && entry.from.namespace == namespace);
        Ok(Self {
            from: from.clone(),
            source: StreamTag::new(&name).in_namespace(&namespace),
            is_paused: entry.paused,
            last_image: recorded.map_or(entry.last_image, |recorded| recorded.last_image.clone()),
        })
    }
}
