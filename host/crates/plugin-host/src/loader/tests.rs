//! The loader on a real directory. A "component" here is the JSON of its own description.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::json;
use tagwire_core::Digest;
use tagwire_oci::registry::{AddressRules, Registries, RegistrySettings, SignatureSettings};
use tagwire_plugin::{CallOutput, testing::ScriptedGuest};
use tempfile::TempDir;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::*;

mod slow_loads;

const BUNDLED: Bundled = Bundled(&[crate::BundledPlugin {
    name: "built-in",
    digest: Digest([0; 32]),
    wasm: br#"{"name": "built-in", "version": "0", "starts": "unless-openshift",
         "handles": [{"apiVersion": "v1", "kind": "Pod"}]}"#,
}]);

/// Counts its starts. A component with `slow` in it is not started until the lock is free.
struct Starter(Arc<AtomicUsize>, Arc<Mutex<()>>);

#[async_trait]
impl StartPlugin for Starter {
    async fn compile_and_start(
        &self,
        (wasm, digest): (&[u8], Digest),
        origin: Origin,
        config: Config,
    ) -> anyhow::Result<Plugin> {
        self.0.fetch_add(1, Ordering::Relaxed);
        if String::from_utf8_lossy(wasm).contains("slow") {
            drop(self.1.lock().await);
        }
        let guest = ScriptedGuest {
            description: String::from_utf8(wasm.to_vec())?,
            script: Box::new(|_, _, _| Ok(CallOutput::default())),
        };
        Ok(Plugin::start(Arc::new(guest), digest, origin, config).await?)
    }
}

struct Fixture {
    folder: TempDir,
    loader: Loader,
    starts: Arc<AtomicUsize>,
    slow_compiler: Arc<Mutex<()>>,
    stall: Option<OwnedMutexGuard<()>>,
}

impl Fixture {
    fn new() -> Self {
        let (folder, starts) = (tempfile::tempdir().unwrap(), Arc::default());
        let slow_compiler = Arc::default();
        let settings = RegistrySettings {
            rules: AddressRules::default(),
            authorities: Vec::new(),
            operator: None,
            timeout: Duration::from_secs(1),
            rate: 1,
            max_tags: 1,
            memory: bytesize::ByteSize::mb(1),
            signatures: SignatureSettings::default(),
        };
        let registries = Registries::new(settings, None, Arc::default()).unwrap();
        let context = LoaderContext {
            starter: Arc::new(Starter(Arc::clone(&starts), Arc::clone(&slow_compiler))),
            bundled: BUNDLED,
            cache: None,
            fetcher: Fetcher { registries, interval: Duration::MAX, signers: None },
            progress: watch::Sender::default(),
            scan: 0,
        };
        let directory = Directory::open(folder.path().to_owned()).unwrap();
        Self {
            folder,
            loader: Loader::with_context(context, Some(directory), Arc::default()),
            starts,
            slow_compiler,
            stall: None,
        }
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }

    /// The plugin needs a grant to delete pods if it `deletes`.
    fn write_plugin(&self, file: &str, name: &str, version: &str, deletes: bool) {
        let verbs = if deletes { json!(["delete"]) } else { json!([]) };
        let description = json!({
            "name": name,
            "version": version,
            "handles": [{"apiVersion": "v1", "kind": "Pod"}],
            "grants": [{"apiVersion": "v1", "kind": "Pod", "verbs": verbs}],
        });
        self.write(file, &description.to_string());
    }

    fn write_gate(&self, file: &str, version: &str) {
        let gates = json!([{"apiVersion": "v1", "kind": "Pod"}]);
        self.write(file, &json!({"name": "gate", "version": version, "gates": gates}).to_string());
    }

    /// Loads all but the slow components. The clock must be paused.
    async fn load_quick_ones(&mut self) -> PluginSet {
        if self.stall.is_none() {
            self.stall = Some(Arc::clone(&self.slow_compiler).lock_owned().await);
        }
        self.loader.update(Some(Platform::Kubernetes), Duration::from_secs(1)).await
    }

    async fn load(&mut self) -> PluginSet {
        self.stall = None;
        self.loader.load(Some(Platform::Kubernetes)).await
    }
}

fn live(set: &PluginSet) -> Vec<String> {
    let describe =
        |plugin: &Arc<Plugin>| format!("{} {}", plugin.name(), plugin.description.version);
    set.plugins.iter().map(describe).collect()
}

#[tokio::test]
async fn a_file_that_has_not_changed_is_not_started_again_whether_or_not_it_loaded() {
    let mut fixture = Fixture::new();
    fixture.write_plugin("a.wasm", "a", "1", false);
    fixture.write("broken.wasm", "no description");
    let (first, second) = (fixture.load().await, fixture.load().await);
    assert!(Arc::ptr_eq(&first.plugins[0], &second.plugins[0]));
    assert_eq!(second.refused_files().len(), 1);
    assert_eq!(fixture.starts.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_broken_version_leaves_the_previous_one_serving_but_not_with_a_withdrawn_grant() {
    let mut fixture = Fixture::new();
    fixture.write_plugin("a.wasm", "a", "1", true);
    fixture.write("a.yaml", "grants: [{apiVersion: v1, kind: Pod, verbs: [delete]}]");
    fixture.load().await;

    fixture.write("a.wasm", "no description");
    let set = fixture.load().await;
    assert_eq!(live(&set), ["a 1", "built-in 0"]);
    assert!(set.refused_files()[0].contains("a.wasm: its description is invalid"));

    fixture.write("a.yaml", "grants: []");
    assert_eq!(live(&fixture.load().await), ["built-in 0"]);
}

#[tokio::test]
async fn an_emptied_or_misspelt_configuration_lifts_no_restriction() {
    let mut fixture = Fixture::new();
    fixture.write_plugin("a.wasm", "a", "1", false);
    fixture.write("a.yaml", "namespaces: [shop]");
    fixture.load().await;
    for text in ["", "namespace: [shop, lab]"] {
        fixture.write("a.yaml", text);
        let set = fixture.load().await;
        assert!(!set.plugins[0].config.allows("lab"), "{text:?}");
        assert!(set.refused_files()[0].contains("a.yaml"), "{text:?}");
    }
}

#[tokio::test]
async fn of_two_files_with_one_name_the_first_keeps_it_and_a_tie_gives_it_to_neither() {
    let mut fixture = Fixture::new();
    fixture.write_plugin("z.wasm", "a", "1", false);
    fixture.load().await;
    fixture.write_plugin("y.wasm", "a", "2", false);
    fixture.write_plugin("b1.wasm", "b", "1", false);
    fixture.write_plugin("b2.wasm", "b", "2", false);
    let set = fixture.load().await;
    assert_eq!(live(&set), ["a 1", "built-in 0"]);
    assert_eq!(set.refused_files().len(), 2);
}

#[tokio::test]
async fn a_file_replaces_the_bundled_plugin_of_its_name_until_it_is_removed() {
    let mut fixture = Fixture::new();
    fixture.write_plugin("mine.wasm", "built-in", "1", false);
    assert_eq!(live(&fixture.load().await), ["built-in 1"]);
    fs::remove_file(fixture.folder.path().join("mine.wasm")).unwrap();
    assert_eq!(live(&fixture.load().await), ["built-in 0"]);
}

#[tokio::test]
async fn a_required_plugin_is_missing_unless_it_runs_or_is_disabled() {
    let mut fixture = Fixture::new();
    fixture.write("gate.yaml", "required: true");
    assert_eq!(fixture.load().await.gates("shop").missing, ["gate"]);
    fixture.write("gate.yaml", "required: true\nenabled: false");
    assert!(fixture.load().await.missing.is_empty());

    fixture.write("gate.yaml", "required: true");
    fixture.write_plugin("gate.wasm", "gate", "1", false);
    assert!(fixture.load().await.missing.is_empty());
}

#[tokio::test]
async fn an_extension_may_be_in_any_letter_case() {
    let mut fixture = Fixture::new();
    fixture.write("built-in.YAML", "enabled: false");
    fixture.write_plugin("mine.Wasm", "mine", "1", false);
    assert_eq!(live(&fixture.load().await), ["mine 1"]);

    fixture.write("built-in.yaml", "enabled: true");
    let refused = fixture.load().await.refused_files();
    assert!(refused[0].contains("built-in.yaml is there too"), "{refused:?}");
}

#[tokio::test]
async fn a_plugin_that_openshift_replaces_stays_off_while_the_platform_is_unknown() {
    let mut fixture = Fixture::new();
    for platform in [Some(Platform::OpenShift), None] {
        let set = fixture.loader.load(platform).await;
        assert!(set.plugins.is_empty());
        assert!(matches!(set.not_loaded[..], [LoadStatus::Off { .. }]));
    }
    fixture.write("built-in.yaml", "enabled: true");
    assert_eq!(live(&fixture.loader.load(None).await), ["built-in 0"]);
}
