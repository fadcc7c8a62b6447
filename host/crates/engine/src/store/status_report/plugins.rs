//! The state of each plugin, and of each file that has not become one.

use std::path::Path;

use serde_json::{Value, json};
use tagwire_core::{inquiry::PluginStatus, text::printable};
use tagwire_plugin::{LoadStatus, Loading, Plugin, Review};

use super::{MAX_TEXT_BYTES, StatusRequest};
use crate::store::{PluginState, State};

impl StatusRequest<'_> {
    pub(super) fn plugins(&self, state: &State) -> Vec<PluginStatus> {
        let running = |plugin_state: &PluginState| PluginStatus {
            name: plugin_state.plugin.name().to_string(),
            version: plugin_state.plugin.description.version.clone(),
            digest: format!("sha256:{}", plugin_state.plugin.digest),
            state: "running".into(),
            kinds: plugin_state
                .plugin
                .description
                .handles
                .iter()
                .map(|handles| handles.kind.clone())
                .collect(),
            gates: plugin_state
                .plugin
                .description
                .gates
                .iter()
                .map(|own| own.kind.clone())
                .collect(),
            judges_health: plugin_state.plugin.description.is_a_judge(),
            grants: self.grants(&plugin_state.plugin),
            ..self.last_error(state, plugin_state)
        };
        let mut plugins: Vec<_> = state.plugins.values().map(running).collect();
        for Loading { name, stage, previous, .. } in &state.plugin_set.loading {
            let live_name = previous.as_ref().map(|plugin| &**plugin.name());
            match plugins.iter_mut().find(|plugin| Some(&*plugin.name) == live_name) {
                Some(plugin) => plugin.set_error(format!("a new version is {stage}")),
                None => plugins.push(PluginStatus {
                    name: name.clone(),
                    state: (*stage).into(),
                    ..PluginStatus::default()
                }),
            }
        }
        for load_status in &state.plugin_set.not_loaded {
            let (name, label, why) = match load_status {
                LoadStatus::Off { plugin, reason } => (plugin.into(), "off", reason),
                LoadStatus::Refused { file, cause } => (
                    Path::new(file).file_stem().unwrap_or_default().to_string_lossy(),
                    "refused",
                    cause,
                ),
            };
            let why = printable(
                if self.may_read_the_log { why } else { "tagwire's log says why" },
                MAX_TEXT_BYTES,
            );
            match plugins.iter_mut().find(|plugin| plugin.name == name) {
                Some(plugin) => plugin.set_error(why),
                None => plugins.push(PluginStatus {
                    name: name.into(),
                    state: label.into(),
                    last_error: Some(why),
                    ..PluginStatus::default()
                }),
            }
        }
        plugins.sort_by(|one, other| one.name.cmp(&other.name));
        plugins
    }

    /// Only those who may read the log learn the names of other namespaces.
    fn grants(&self, plugin: &Plugin) -> Vec<Value> {
        let mut grants = Review(&plugin.description).grants();
        for names in grants.iter_mut().filter_map(|grant| grant.get_mut("readIn")) {
            if !self.may_read_the_log {
                *names = json!(["other namespaces"]);
            }
        }
        grants
    }

    /// A watch that is down matters more than one failed call.
    fn last_error(&self, state: &State, plugin_state: &PluginState) -> PluginStatus {
        let mut handled = plugin_state.plugin.description.handles.iter();
        let error = handled.find_map(|own| state.handled_watch_error(&own.kind, self.namespace));
        let failure = plugin_state.last_failure.as_ref();
        match failure.filter(|own| error.is_none() && self.may_see(&own.object)) {
            Some(own) => PluginStatus {
                last_error: Some(format!("{}: {}", own.object, own.cause)),
                last_error_version: Some(own.version.clone()),
                last_error_time: Some(own.time),
                ..PluginStatus::default()
            },
            None => PluginStatus {
                last_error: error.map(|error| printable(error, MAX_TEXT_BYTES)),
                ..PluginStatus::default()
            },
        }
    }
}
