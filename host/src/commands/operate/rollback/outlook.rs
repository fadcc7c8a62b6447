//! Whether a rollback that has been written will take effect by itself. The bundled plugins that judge
//! health say so, and are called here because no controller may be running.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube::core::{Selector, params::ListParams};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tagwire_core::{
    health::{Question, Verdict},
    history::History,
    input::{Inputs, Objection, Query, Reading},
    object::Object,
    text::printable,
};
use tagwire_k8s::Api;
use tagwire_plugin::CallContext;
use tokio::time::{Instant, sleep};

use super::CONCURRENT_OBJECTS;
use crate::{bundled, output::say};

/// A verdict means little until the object's own controller has seen the rollback.
const UNTIL_OBSERVED: Duration = Duration::from_secs(2);
const READ_INTERVAL: Duration = Duration::from_millis(100);

/// Prints what stands in the way of each object, and returns how many need a person.
pub(super) async fn report(api: &Api, objects: Vec<Object>) -> anyhow::Result<usize> {
    let (deadline, mut stuck) = (Instant::now() + UNTIL_OBSERVED, 0);
    let mut verdicts = stream::iter(objects)
        .map(async |object| (Arc::clone(object.key()), judge(api, object, deadline).await))
        .buffered(CONCURRENT_OBJECTS);
    while let Some((key, verdict)) = verdicts.next().await {
        let line = match verdict {
            Ok(Some(Verdict::Failed(reason))) => {
                stuck += 1;
                reason
            }
            Ok(Some(Verdict::NoEvidence(reason))) => reason,
            Ok(_) => continue,
            Err(error) => format!("it is rolled back, but its health is not known: {error:#}"),
        };
        say(&printable(&format!("{key}: {line}"), usize::MAX))?;
    }
    Ok(stuck)
}

async fn judge(
    api: &Api,
    mut object: Object,
    deadline: Instant,
) -> anyhow::Result<Option<Verdict>> {
    while is_unobserved(&object)? && Instant::now() < deadline {
        sleep(READ_INTERVAL).await;
        let Some(json) = api.get(&object.path()).await? else { return Ok(None) };
        object = object.parse_version(&json)?;
    }
    let outline = object.outline()?;
    let update = History::of(&outline).last_update().unwrap_or_default();
    let images = update.changes.into_iter().map(|change| change.field).collect();
    let question = Question { images, since: update.at, is_rollback: true, ..Question::default() };

    let mut verdicts = Vec::new();
    for plugin in bundled::plugins().await?.iter().filter(|plugin| plugin.judges(&outline)) {
        let lists = Arc::new(Lists::default());
        let ask = || plugin.health(&object, &question, lists.clone(), CallContext::now(0));
        let first = ask().await;
        verdicts.push(if lists.fetch(api).await? { ask().await } else { first }?.verdict);
    }
    Ok(verdicts.into_iter().max_by_key(Verdict::weight))
}

fn is_unobserved(object: &Object) -> serde_json::Result<bool> {
    let tree: Value = serde_json::from_str(object.json())?;
    let observed = tree["status"]["observedGeneration"].as_i64();
    Ok(observed.is_some() && observed < tree["metadata"]["generation"].as_i64())
}

/// The lists that a plugin has asked for, and those of them that have been fetched.
#[derive(Default)]
struct Lists(Mutex<HashMap<Query, Reading>>);

impl Inputs for Lists {
    fn read(&self, query: &Query) -> Reading {
        self.0.lock().entry(query.clone()).or_insert_with(Reading::pending).clone()
    }

    fn objection(&self, _: &str) -> Option<Objection> {
        None
    }
}

impl Lists {
    /// Returns whether anything has been asked for.
    async fn fetch(&self, api: &Api) -> anyhow::Result<bool> {
        let queries: Vec<_> = self.0.lock().keys().cloned().collect();
        for query in &queries {
            let Query::Objects(within, labels) = query else { continue };
            let params = ListParams::default()
                .labels_from(&labels.clone().into_iter().collect::<Selector>());
            let resource = api.resource(&within.kind).await?;
            let listed =
                api.typed_as::<Box<RawValue>>(&resource, &within.namespace).list(params).await?;
            let items = listed.iter().map(|item| Ok(Object::parse(&resource, item.get(), true)?));
            let reading = Reading::list(&items.collect::<anyhow::Result<Vec<_>>>()?);
            self.0.lock().insert(query.clone(), reading);
        }
        Ok(!queries.is_empty())
    }
}
