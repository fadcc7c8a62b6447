//! A reaction's reads, answered from the store or, where that cannot tell, by the API server.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::Controller;
use crate::{
    api::ApiError,
    input::{Inputs, Query, Reading, StreamTag, Trigger},
    object::{Key, Kind, Object, Outline},
    plugin::Plugin,
    store::{ListId, Streams},
};

/// The inputs of one reaction, over all of its rounds.
pub struct LiveInputs {
    controller: Arc<Controller>,
    plugin: Arc<Plugin>,
    key: Key,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    read: HashSet<Trigger>,
    /// The tags that had an image, with the answer and the stream that gave it.
    tags: HashMap<StreamTag, (Reading, Key)>,
    missing: HashSet<Query>,
    fetched: HashMap<Query, Reading>,
}

impl LiveInputs {
    pub fn new(controller: &Arc<Controller>, plugin: &Arc<Plugin>, key: &Key) -> Arc<Self> {
        let (controller, plugin, key) =
            (Arc::clone(controller), Arc::clone(plugin), Arc::clone(key));
        Arc::new(Self { controller, plugin, key, state: Mutex::default() })
    }

    /// Fetches what the last round read in vain, and says whether there was any such thing.
    pub async fn load_missing(&self) -> Result<bool, ApiError> {
        let missing = std::mem::take(&mut self.state.lock().missing);
        for query in &missing {
            if let Query::Object(kind, name) = query {
                let reading = match self.fetch(kind, name).await {
                    // These will not pass soon, so the plugin may as well know.
                    Err(
                        error @ (ApiError::NotServed(_)
                        | ApiError::ClusterScoped(_)
                        | ApiError::Refused { code: 403, .. }),
                    ) => Reading::Unknown(format!(
                        "tagwire cannot read {} {name}: {error}",
                        kind.name()
                    )),
                    reading => reading?,
                };
                self.state.lock().fetched.insert(query.clone(), reading);
            }
        }
        Ok(!missing.is_empty())
    }

    /// Ends the subscriptions of earlier reactions that this one has not renewed.
    pub fn finish(&self) {
        let read = std::mem::take(&mut self.state.lock().read);
        if let Some(lane) = self.controller.store.lock().lane_of(&self.plugin) {
            lane.followers.keep_subscriptions(&self.key, &read);
        }
    }

    /// Whether each tag that had an image still reads the same from the API server itself.
    /// One watch can lag behind another, and show an object that is newer than its tags.
    pub async fn confirm_tags(&self) -> Result<bool, ApiError> {
        let (api, tags) = (&self.controller.api, self.state.lock().tags.clone());
        for (tag, (reading, stream)) in tags {
            let resource = api.namespaced(&stream.kind).await?;
            let Some(json) = api.get(&resource.path(&stream.namespace, &stream.name)).await? else {
                return Ok(false);
            };
            let mut fresh = Streams::new(self.controller.settings.streams.clone());
            fresh.observe(
                &Outline::parse(&resource, &json).map_err(ApiError::garbled)?,
                ListId::default(),
            );
            if fresh.read(&tag, &self.key.namespace) != reading {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn fetch(&self, kind: &Kind, name: &str) -> Result<Reading, ApiError> {
        let resource = self.controller.api.namespaced(kind).await?;
        Ok(match self.controller.api.get(&resource.path(&self.key.namespace, name)).await? {
            Some(json) => Reading::Present(
                Object::parse(&resource, &json, true).map_err(ApiError::garbled)?.json().to_owned(),
            ),
            None => Reading::Absent(format!("{} {name} does not exist", kind.name())),
        })
    }
}

impl Inputs for LiveInputs {
    fn read(&self, query: &Query) -> Reading {
        let trigger = query.trigger(&self.key.namespace);
        // Under one lock, so that no change can fall between the subscription and the read.
        let (stored, source) = {
            let mut store = self.controller.store.lock();
            if let Some(lane) = store.lane_of(&self.plugin) {
                lane.followers.subscribe(&self.key, trigger.clone());
            }
            let source = match query {
                Query::Tag(tag) => {
                    store.streams().source(tag, &self.key.namespace).map(|stream| (tag, stream))
                }
                _ => None,
            };
            (store.read(&self.plugin, &self.key.namespace, query), source)
        };
        let mut state = self.state.lock();
        state.read.insert(trigger);
        if let (Some(reading @ Reading::Present(_)), Some((tag, stream))) = (&stored, source) {
            state.tags.insert(tag.clone(), (reading.clone(), stream));
        }
        stored.or_else(|| state.fetched.get(query).cloned()).unwrap_or_else(|| {
            state.missing.insert(query.clone());
            Reading::Unknown("it is not loaded yet".into())
        })
    }
}
