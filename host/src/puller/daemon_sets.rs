//! Warming many nodes with no controller running: a DaemonSet for each image.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use anyhow::Context;
use futures::future::join_all;
use jiff::Timestamp;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Order, Outcome, pod, pods, quota};
use crate::{
    api::{Api, ApiError, Change},
    object::segment,
};

/// On each DaemonSet and its pods; the value is the DaemonSet's name.
const LABEL: &str = "tagwire.dev/prepull-set";
/// Which process made a DaemonSet, and when that will have given up. They show what is a leftover.
const MADE_BY: &str = "tagwire.dev/made-by";
const EXPIRES: &str = "tagwire.dev/expires";

const POLL: Duration = Duration::from_millis(500);
const REMOVAL_TIME: Duration = Duration::from_secs(30);

/// How one image fared on one node.
#[derive(Clone, Debug)]
pub struct NodeResult {
    /// The image.
    pub image: String,
    /// The node.
    pub node: Arc<str>,
    /// How it ended.
    pub outcome: Outcome,
}

/// One run over some nodes.
pub struct Fleet<'a> {
    /// The cluster.
    pub api: &'a Api,
    /// Where the DaemonSets go.
    pub namespace: &'a str,
    /// The nodes to warm.
    pub nodes: &'a [Arc<str>],
    /// When to give up on all of them.
    pub deadline: Instant,
    /// Ends the run early.
    pub interrupt: &'a CancellationToken,
    /// Told of each result as it comes.
    pub on_result: &'a (dyn Fn(&NodeResult) + Sync),
}

impl Fleet<'_> {
    /// Creates all DaemonSets, awaits them together, and removes each as it finishes, however that is.
    pub async fn warm(&self, orders: &[Order]) -> anyhow::Result<()> {
        self.clear_up().await.context("cannot look for the leftovers of earlier runs")?;
        let quotas = self
            .api
            .list(&format!("/api/v1/namespaces/{}/resourcequotas", segment(self.namespace)))
            .await?;
        quota::check(&quotas, 0, (orders.len() * self.nodes.len()).try_into()?).map_err(
            |shortage| {
                anyhow::anyhow!(
                    "{shortage}. Use another namespace, or fewer images or nodes at a time"
                )
            },
        )?;

        let names: Vec<_> =
            orders.iter().map(|_| format!("tagwire-prepull-{:08x}", fastrand::u32(..))).collect();
        for (index, (name, order)) in names.iter().zip(orders).enumerate() {
            if let Err(error) = self.create(name, order).await {
                join_all(names[..=index].iter().map(|name| self.remove(name))).await;
                return Err(error)
                    .with_context(|| format!("cannot create the DaemonSet for {}", order.image));
            }
        }
        let finish = async |(name, order): (&String, &Order)| {
            self.await_nodes(name, order).await;
            self.remove(name).await.with_context(|| format!("cannot remove the DaemonSet {name}"))
        };
        join_all(names.iter().zip(orders).map(finish)).await.into_iter().collect()
    }

    async fn create(&self, name: &str, order: &Order) -> anyhow::Result<()> {
        let mut spec = pod::spec(order);
        // A DaemonSet would accept a pod that the namespace refuses, and then say nothing.
        loop {
            let trial = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
            match self
                .api
                .change(Change::Trial, &pods::collection(self.namespace), trial.to_string().into())
                .await
            {
                Err(ApiError::Refused { code: 403, message })
                    if pod::concede(&mut spec, &message) => {}
                answer => break answer.map(drop)?,
            }
        }
        // By name, since a DaemonSet would otherwise go to cordoned nodes too.
        let term = |node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let terms: Value = self.nodes.iter().map(term).collect();
        spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});

        let (labels, expires) = (
            json!({LABEL: name}),
            Timestamp::now() + (self.deadline - Instant::now()) + REMOVAL_TIME,
        );
        let annotations = json!({MADE_BY: format!("{}/{}", process_table(), std::process::id()), EXPIRES: expires});
        let body = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
        });
        Ok(self
            .api
            .change(Change::Create, &self.collection(), body.to_string().into())
            .await
            .map(drop)?)
    }

    /// Reports on every node, one way or another.
    async fn await_nodes(&self, name: &str, order: &Order) {
        let report = |node: &Arc<str>, outcome| {
            (self.on_result)(&NodeResult {
                image: order.image.clone(),
                node: Arc::clone(node),
                outcome,
            });
        };
        let mut waiting: BTreeMap<_, _> = self.nodes.iter().map(|node| (&**node, node)).collect();
        let path = format!(
            "{}?labelSelector={}",
            pods::collection(self.namespace),
            segment(&format!("{LABEL}={name}"))
        );
        let polling = async {
            while !waiting.is_empty() {
                sleep(POLL).await;
                let pods: Value = self.api.list(&path).await.unwrap_or_default();
                for pod in pods["items"].as_array().into_iter().flatten() {
                    if let Some(outcome) = pod::judge(pod)
                        && let Some(node) = node_of(pod).and_then(|node| waiting.remove(node))
                    {
                        report(node, outcome);
                    }
                }
            }
        };
        let was_interrupted =
            self.interrupt.run_until_cancelled(timeout_at(self.deadline, polling)).await.is_none();
        for node in waiting.into_values() {
            report(
                node,
                Outcome::Failed(
                    if was_interrupted {
                        "interrupted"
                    } else {
                        "it did not finish in time (--timeout)"
                    }
                    .into(),
                ),
            );
        }
    }

    /// Waits for its pods to go too.
    async fn remove(&self, name: &str) -> anyhow::Result<()> {
        let (path, options) = (
            format!("{}/{}", self.collection(), segment(name)),
            json!({"propagationPolicy": "Foreground"}),
        );
        match self.api.change(Change::Delete, &path, options.to_string().into()).await {
            Err(ApiError::Refused { code: 404, .. }) => return Ok(()),
            answer => answer?,
        };
        let gone = async {
            while !matches!(self.api.get(&path).await, Ok(None)) {
                sleep(POLL / 5).await;
            }
        };
        timeout(REMOVAL_TIME, gone)
            .await
            .context("it is marked for deletion, but its pods are still there")
    }

    /// Removes the DaemonSets of runs that were killed, and spares those of runs in progress.
    async fn clear_up(&self) -> anyhow::Result<()> {
        let sets: Value = self
            .api
            .list(&format!("{}?labelSelector={}", self.collection(), segment(LABEL)))
            .await?;
        for metadata in sets["items"].as_array().into_iter().flatten().map(|set| &set["metadata"]) {
            let annotation = |key| metadata["annotations"][key].as_str().unwrap_or_default();
            let has_expired = annotation(EXPIRES)
                .parse()
                .is_ok_and(|expires: Timestamp| expires < Timestamp::now());
            if has_expired || has_died(annotation(MADE_BY)) {
                self.remove(metadata["name"].as_str().context("a DaemonSet has no name")?).await?;
            }
        }
        Ok(())
    }

    fn collection(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/daemonsets", segment(self.namespace))
    }
}

/// A DaemonSet's pod that is not scheduled yet names its node in its affinity.
fn node_of(pod: &Value) -> Option<&str> {
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    pod["spec"]["nodeName"]
        .as_str()
        .or(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str())
}

/// Names the table that this process's id is from; empty where that cannot be told.
fn process_table() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let table = boot.zip(fs::read_link("/proc/self/ns/pid").ok());
    table
        .map(|(boot, namespace)| format!("{}/{}", boot.trim(), namespace.display()))
        .unwrap_or_default()
}

fn has_died(maker: &str) -> bool {
    let local =
        maker.rsplit_once('/').filter(|(table, _)| !table.is_empty() && *table == process_table());
    let pid =
        local.and_then(|(_, pid)| Pid::from_raw(pid.parse::<i32>().ok().filter(|pid| *pid > 0)?));
    pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}
