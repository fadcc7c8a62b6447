//! Builds the answers to inquiries, with only what the asker may see.

mod inputs;
mod objects;
mod plugins;

use std::{
    collections::{HashMap, HashSet},
    io,
    time::SystemTime,
};

use tagwire_core::{
    inquiry::{Answer, InquirySpec, ListRequest, Page, PageWriter},
    object::{Key, Kind, ObjectKey},
};

use self::objects::{Draft, needs_attention};
use super::{CrossNamespace, PluginState, State, Store, followers::ObjectView};

// The answers of all shards must fit into one Kubernetes object.
const MAX_ROWS: usize = 200;
const MAX_TEXT_BYTES: usize = 1024;

/// The kind, in a namespace, that somebody must be able to list in order to see an input's value.
pub type ReadAccess = Option<(Kind, String)>;

/// An inquiry, with what its asker may see.
pub struct StatusRequest<'a> {
    /// What is asked.
    pub spec: &'a InquirySpec,
    /// Empty for all.
    pub namespace: &'a str,
    /// The kinds that are served, and whether the asker may see each.
    pub visible: &'a HashMap<Kind, bool>,
    /// Whether the asker may read tagwire's log. Only then are plugin load errors shown.
    pub may_read_the_log: bool,
}

impl Store {
    /// The answer to `request`, and the access needed to see each of its inputs, in the order of
    /// [`Answer::inputs_mut`].
    pub fn status_report(&self, request: &StatusRequest<'_>) -> (Answer, Vec<ReadAccess>) {
        let (mut answer, spec) = (request.without_objects(&self.state.lock()), request.spec);
        if spec.target.is_some() {
            let required = self.explain(request, &mut answer);
            return (answer, required);
        }
        let mut required = Vec::new();
        if spec.list.as_ref().is_none_or(|list| !list.all && list.after.is_none()) {
            required = self.summarize(request, &mut answer);
        }
        match spec.list.as_ref().map(|list| self.page(request, list)).transpose() {
            Ok(page) => answer.page = page,
            Err(error) => answer.refusal = Some(error.to_string()),
        }
        (answer, required)
    }

    fn explain(&self, request: &StatusRequest<'_>, answer: &mut Answer) -> Vec<ReadAccess> {
        let (state, mut drafts, mut required) = (self.state.lock(), Vec::new(), Vec::new());
        let mut others = Vec::new();
        for plugin_state in state.plugins.values() {
            let Some(view) = plugin_state.followers.views().find(|view| request.may_see(view.key))
            else {
                others.extend(request.not_followed(&state, plugin_state));
                continue;
            };
            let mut draft = Draft::new(&state, plugin_state, view);
            for trigger in view.triggers {
                if let Some((input, access)) =
                    inputs::input(&state, plugin_state, view.key, trigger)
                {
                    draft.status.triggers.push(input);
                    required.push(access);
                }
            }
            drafts.push((draft, plugin_state.plugin.clone()));
        }
        let scope = state.policy_scope(request.namespace);
        drop(state);

        for (mut draft, plugin) in drafts {
            draft.add_rules(&plugin, &scope);
            answer.objects.push(draft.finish());
        }
        answer.objects.extend(others);
        required
    }

    /// Adds the tags, and for a command that asks for no page, the first objects that need attention.
    fn summarize(&self, request: &StatusRequest<'_>, answer: &mut Answer) -> Vec<ReadAccess> {
        let selected = (!request.spec.selector.is_empty()).then(|| self.select(request));
        let state = self.state.lock();
        let objects = || {
            let is_selected = |key| selected.as_ref().is_none_or(|keys| keys.contains(key));
            request.views(&state).filter(move |(_, view)| is_selected(view.key))
        };
        let tags = inputs::tags(&state, objects());
        answer.omitted = tags.len().saturating_sub(MAX_ROWS);

        if request.spec.list.is_none() {
            let mut stuck: Vec<_> =
                objects().filter(|(_, view)| needs_attention(&state, *view)).collect();
            stuck.sort_by_key(|(_, view)| view.key);
            answer.omitted += stuck.len().saturating_sub(MAX_ROWS);
            let first = stuck.into_iter().take(MAX_ROWS);
            answer.objects = first.map(|(own, view)| objects::status(&state, own, view)).collect();
        }
        let required;
        (answer.tags, required) = tags.into_iter().take(MAX_ROWS).unzip();
        required
    }

    /// The store is locked for one object at a time, so that a long list delays no update.
    fn page(&self, request: &StatusRequest<'_>, list: &ListRequest) -> io::Result<Page> {
        let is_ahead = |key: &ObjectKey| list.after.as_ref().is_none_or(|after| key > after);
        let mut keys: Vec<Key> = {
            let state = self.state.lock();
            let views = request.views(&state).map(|(_, view)| view);
            views
                .filter(|view| list.all || needs_attention(&state, *view))
                .map(|view| view.key.clone())
                .collect()
        };
        keys.retain(|key| is_ahead(key));
        keys.sort_unstable();
        keys.dedup();

        let (mut writer, selector) = (PageWriter::default(), &request.spec.selector);
        for (index, key) in keys.iter().enumerate() {
            let drafts: Vec<_> = {
                let state = self.state.lock();
                let views =
                    state.plugins.values().filter_map(|own| Some((own, own.followers.view(key)?)));
                let wanted = views.filter(|(_, view)| list.all || needs_attention(&state, *view));
                wanted.map(|(own, view)| Draft::new(&state, own, view)).collect()
            };
            for draft in drafts {
                let has_the_labels = |object| selector.matches_object(object);
                if selector.is_empty() || draft.object.as_ref().is_some_and(has_the_labels) {
                    writer.add(&draft.finish())?;
                }
            }
            if writer.is_full() && index + 1 < keys.len() {
                return writer.finish(Some(ObjectKey::clone(key)));
            }
        }
        writer.finish(None)
    }

    /// The objects that have the labels of `request`. Each is parsed with the store unlocked.
    fn select(&self, request: &StatusRequest<'_>) -> HashSet<Key> {
        let mut keys: HashSet<_> =
            request.views(&self.state.lock()).map(|(_, view)| view.key.clone()).collect();
        keys.retain(|key| {
            self.object(key).is_some_and(|object| request.spec.selector.matches_object(&object))
        });
        keys
    }
}

impl StatusRequest<'_> {
    fn without_objects(&self, state: &State) -> Answer {
        let withheld = self.visible.iter().filter(|(_, is_visible)| !**is_visible);
        let mut withheld: Vec<_> = withheld.map(|(kind, _)| kind.name().to_owned()).collect();
        withheld.sort();
        Answer {
            plugins: self.plugins(state),
            shares_all_streams: state.streams.policy().cross_namespace == CrossNamespace::Any,
            withholds_all: !withheld.is_empty() && withheld.len() == self.visible.len(),
            withheld,
            ..Answer::default()
        }
    }

    /// The objects that the asker may see, with their plugins.
    fn views<'a>(
        &'a self,
        state: &'a State,
    ) -> impl Iterator<Item = (&'a PluginState, ObjectView<'a>)> {
        let all = state
            .plugins
            .values()
            .flat_map(|own| own.followers.views().map(move |view| (own, view)));
        all.filter(|(_, view)| self.may_see(view.key))
    }

    fn may_see(&self, key: &Key) -> bool {
        (self.namespace.is_empty() || *key.namespace == *self.namespace)
            && self.spec.target.as_ref().is_none_or(|target| target.has_key(key))
            && self.visible.get(&key.kind) == Some(&true)
    }
}

fn timestamp(time: SystemTime) -> Option<jiff::Timestamp> {
    time.try_into().ok()
}
