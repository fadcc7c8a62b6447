//! A watch of Nodes that ends, and frees them, once nobody asks for them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use k8s_openapi::api::core::v1::Node as ApiNode;
use parking_lot::Mutex;
use tagwire_core::{
    ApiError,
    object::{Kind, Outline, Resource},
};
use tagwire_k8s::{Api, Change};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::node::Node;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const WATCH_TIMEOUT: Duration = Duration::from_mins(2);

/// How long a list serves once its watch has failed, as it does for a role with only `list`.
const KEPT_UNWATCHED: Duration = Duration::from_secs(5);

type Map = Mutex<BTreeMap<Arc<str>, Node>>;
pub(super) type ByName = Arc<Map>;

pub(super) struct NodeCache {
    /// The task owns them.
    nodes: Weak<Map>,
    used: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl NodeCache {
    /// Lists the nodes that match `selector`, and goes on watching them.
    pub(super) async fn start(api: &Api, selector: &str) -> Result<(Self, ByName), ApiError> {
        let resource = Resource::guess(Kind::new("v1", "Node").map_err(ApiError::decode)?);
        let mut watcher = api.watcher(&resource, "", selector, WATCH_TIMEOUT);
        let (nodes, used) = (ByName::default(), Arc::new(Notify::new()));
        watcher.list(|object| apply(&nodes, Change::Applied, &object)).await?;

        let (kept, is_used) = (Arc::clone(&nodes), Arc::clone(&used));
        let task = tokio::spawn(async move {
            let watch = async {
                watcher.watch(|change, object| apply(&kept, change, &object)).await;
                sleep(KEPT_UNWATCHED).await;
            };
            let idle = async { while timeout(IDLE_TIMEOUT, is_used.notified()).await.is_ok() {} };
            tokio::select! { () = watch => {}, () = idle => {} }
        });
        let cache =
            Self { nodes: Arc::downgrade(&nodes), used, _task: AbortOnDropHandle::new(task) };
        Ok((cache, nodes))
    }

    /// The nodes, unless the watch has ended.
    pub(super) fn nodes(&self) -> Option<ByName> {
        self.used.notify_one();
        self.nodes.upgrade()
    }
}

fn apply(nodes: &Map, change: Change, object: &Outline<'_>) -> Result<(), ApiError> {
    let node = serde_json::from_str::<ApiNode>(object.to_object(true).json());
    let node = Node::from(node.map_err(ApiError::decode)?);
    match change {
        Change::Applied => nodes.lock().insert(Arc::clone(&node.name), node),
        Change::Deleted => nodes.lock().remove(&node.name),
    };
    Ok(())
}
