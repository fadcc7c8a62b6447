//! A real etcd and API server.
#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::{ApiError, ControlPlane, wait_for};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::common::{Owner, descendants, wait_until_dead};

static SHARED: LazyLock<ControlPlane> = LazyLock::new(|| ControlPlane::start().unwrap());

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// The status code of a GET made with nothing but what `kubeconfig` says.
fn status_with(kubeconfig: &Path, path: &str) -> Result<u16> {
    let kubeconfig: Value = serde_json::from_slice(&fs::read(kubeconfig)?)?;
    let field = |pointer| kubeconfig.pointer(pointer).unwrap().as_str().unwrap();
    let authority = fs::read(field("/clusters/0/cluster/certificate-authority"))?;
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(&authority)?]);
    let token = field("/users/0/user/token");
    let response = ureq::get(format!("{}{path}", field("/clusters/0/cluster/server")))
        .header("Authorization", format!("Bearer {token}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .tls_config(TlsConfig::builder().root_certs(roots).build())
        .build()
        .call()?;
    Ok(response.status().as_u16())
}

#[test]
fn every_verb_reaches_an_object() -> Result<()> {
    let api = SHARED.api();
    let path = &format!("{CONFIG_MAPS}/verbs");
    let object = json!({"metadata": {"name": "verbs"}, "data": {"a": "1"}});

    let mut created = api.create(CONFIG_MAPS, &object)?;
    assert_eq!(created["metadata"]["managedFields"][0]["manager"], "test");
    let refusal: ApiError = api.create(CONFIG_MAPS, &object).unwrap_err().downcast()?;
    assert_eq!(refusal.code, 409);
    assert_eq!(refusal.message, r#"configmaps "verbs" already exists"#);

    created["data"] = json!({"b": "2"});
    api.replace(path, &created)?;
    api.merge_patch(path, &json!({"data": {"c": "3"}}))?;
    api.json_patch(path, &json!([{"op": "add", "path": "/data/d", "value": "4"}]))?;
    assert_eq!(api.get(path)?["data"], json!({"b": "2", "c": "3", "d": "4"}));

    api.delete(path)?;
    assert_eq!(api.try_get(path)?, None);
    Ok(())
}

#[test]
fn each_kubeconfig_has_its_own_rights_and_server() -> Result<()> {
    let tagwire = SHARED.kubeconfig_for("tagwire");
    assert_eq!(status_with(SHARED.kubeconfig(), CONFIG_MAPS)?, 200);
    assert_eq!(status_with(&tagwire, CONFIG_MAPS)?, 403);

    SHARED.api().create(
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        &json!({
            "metadata": {"name": "tagwire"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "tagwire"}],
        }),
    )?;
    wait_for("the grant", || (status_with(&tagwire, CONFIG_MAPS).unwrap() == 200).then_some(()))?;

    let proxied = fs::read_to_string(SHARED.kubeconfig_via(4321))?;
    assert!(proxied.contains("https://127.0.0.1:4321"));
    Ok(())
}

#[test]
fn data_survives_a_restart_and_history_ends_at_a_compaction() -> Result<()> {
    let cluster = ControlPlane::start_with(&["--watch-cache=false"])?;
    let (api, folder) = (cluster.api(), cluster.dir().to_owned());
    let created = api.create(CONFIG_MAPS, &json!({"metadata": {"name": "kept"}}))?;
    assert!(cluster.start_api_server().is_err());

    cluster.kill_api_server();
    assert!(TcpStream::connect(("127.0.0.1", cluster.port())).is_err());
    cluster.start_api_server()?;
    assert_eq!(api.get(&format!("{CONFIG_MAPS}/kept"))?, created);

    let list = api.get(CONFIG_MAPS)?;
    let newest = list["metadata"]["resourceVersion"].as_str().unwrap();
    cluster.compact_etcd()?;
    let event = api.get(&format!("{CONFIG_MAPS}?watch=1&resourceVersion={newest}"))?;
    assert_eq!(event["object"]["code"], 410);

    drop(cluster);
    assert!(!folder.exists());
    Ok(())
}

#[test]
fn a_server_that_exits_is_reported_with_its_log() {
    let error = ControlPlane::start_with(&["--nonsense"]).err().unwrap();
    let message = error.to_string();
    assert!(message.contains("ended early"), "{message}");
    assert!(message.contains("unknown flag: --nonsense"), "{message}");
}

#[test]
fn nothing_survives_a_killed_owner() -> Result<()> {
    Owner::act(|_| Ok(((), json!(SHARED.dir()))))?;
    let mut owner = Owner::spawn()?;
    let folder = Path::new(owner.report.as_str().unwrap());
    let pids = descendants(owner.process.pid());
    assert_eq!(pids.len(), 5, "two servers and three watchdogs");
    assert!(folder.exists());

    owner.process.kill();
    wait_until_dead(&pids)?;
    assert!(!folder.exists());
    Ok(())
}
