//! Notifications with no plugin, CloudEvents, the audit log and the change cause. A stand-in takes the
//! place of the chat services.

use std::{collections::HashSet, fs};

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::wait_for;
use tagwire_rig::{
    PodState,
    manifests::{DEPLOYMENT, UPDATE_POLICY, policy},
};

use crate::support::{Desk, Fleet, Ran, Reply, StandIn, World, has_programs, wait_for_phase};

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";

/// Takes whatever is posted below `/hunter2/`, except at `gone`.
pub struct Chat(StandIn);

impl Chat {
    pub fn start() -> Self {
        Self(StandIn::start(|seen| {
            if seen.target.ends_with("gone") { Reply::code(410) } else { Reply::ok("ok") }
        }))
    }

    /// Writes `config` with an endpoint of each format, named after it, and returns the flag.
    pub fn flag(&self, world: &World, mut config: Value) -> Result<String> {
        let url = |name| format!("http://{}/hunter2/{name}", self.0.address);
        for name in ["json", "slack", "teams", "discord"] {
            config["endpoints"][name] = json!({"format": name, "url": url(name)});
        }
        config["endpoints"]["gone"] = json!({"url": url("gone")});
        config["endpoints"]["bank-only"] = json!({"url": url("bank-only"), "namespaces": ["bank"]});
        config["cloudEvents"] = json!({"url": url("events")});
        let file = world.plane.dir().join("notify.yaml");
        fs::write(&file, config.to_string())?;
        Ok(format!("--notify-config={}", file.display()))
    }

    fn bodies(&self, endpoint: &str) -> Vec<Value> {
        self.0.seen(endpoint).iter().map(|seen| serde_json::from_str(&seen.body).unwrap()).collect()
    }

    /// The notifications of this topic that the endpoint `json` has had.
    fn told(&self, topic: &str) -> Vec<Value> {
        let all = self
            .bodies("json")
            .into_iter()
            .flat_map(|own| own["notifications"].as_array().unwrap().clone());
        all.filter(|own| own["topic"] == topic).collect()
    }

    /// Waits for a notification of this topic that has `part` in it.
    pub fn wait_for(&self, topic: &str, part: &str) -> Result<Value> {
        let told = || self.told(topic).into_iter().find(|own| own.to_string().contains(part));
        wait_for(&format!("{topic} with {part:?}"), told)
            .inspect_err(|_| eprintln!("{:#?}", self.bodies("json")))
    }
}

#[test]
fn a_policy_tells_of_each_step_of_a_rollout_and_the_history_gets_a_cause() -> Result<()> {
    if !has_programs(&["kubectl"]) {
        return Ok(());
    }
    let (fleet, chat, desk) = (Fleet::new()?, Chat::start(), Desk::new());
    let shop = &fleet.shop;
    fleet.add_deployments(3)?;
    // kubectl turns the bare key `on` into `true`.
    desk.write(
        "policy.yaml",
        "{apiVersion: tagwire.dev/v1, kind: UpdatePolicy, metadata: {name: prod, namespace: shop}, spec: {
          changeCause: true, require: {approval: true},
          rollout: {waves: [1], soak: 1s, onFailure: Rollback},
          notify: [{endpoint: json}, {endpoint: slack, on: [RolledBack]}, {endpoint: teams, on: [RolledBack]},
            {endpoint: discord, on: [RolledBack]}, {endpoint: gone, on: [AwaitingApproval]}]}}",
    );
    Ran::of(desk.client("kubectl", fleet.plane.kubeconfig()).args(["apply", "-f", "policy.yaml"]))
        .shows(0, &[]);
    let config = json!({"cluster": "prod-eu", "default": [{"endpoint": "bank-only"}]});
    let host = fleet.start(&[&chat.flag(&fleet, config)?, "--log-level=debug"])?;
    let cause_of = |name| {
        anyhow::Ok(shop.get(DEPLOYMENT, name)?["metadata"]["annotations"][CHANGE_CAUSE].take())
    };

    fleet.release("app:1", PodState::Ready)?;
    let waiting = chat.wait_for("AwaitingApproval", "app:1")?;
    let command: Vec<_> =
        waiting["remedy"].as_str().unwrap().split('`').nth(1).unwrap().split(' ').collect();
    assert_eq!(
        (&waiting["count"], &command[..]),
        (&json!(3), &["tagwire", "approve", "-n", "shop", "--image", "app:1"][..])
    );
    fleet.run(&command[1..]).shows(0, &[]);
    chat.wait_for("Updated", "web-2")?;
    chat.wait_for("Finished", "3 of 3 followers have the image")?;
    assert_eq!(cause_of("web-2")?, "tagwire: set app to app:1 (ImageStreamTag app:main)");

    fleet.run(&["approve", "-n=shop", "--image=app:2"]).shows(0, &[]);
    fleet.release("app:2", PodState::Crashing)?;
    wait_for_phase(shop, "app:2", "Failed")?;
    chat.wait_for("Failed", "CrashLoopBackOff")?;
    chat.wait_for("RolledBack", r#""from":"app:2""#)?;
    chat.wait_for("Refused", "RolloutHalted")?;
    assert_eq!(cause_of("web-0")?, "tagwire: rolled back app to app:1");

    let reason = "<!channel> @everyone [x](http://a) ``` *b*";
    fleet.run(&["rollback", "-n=shop", "deploy/web-1", "--reason", reason]).shows(0, &[]);
    assert_eq!(cause_of("web-1")?, format!("tagwire: admin rolled back app to app:0 ({reason})"));
    let by_hand = |endpoint| {
        wait_for(endpoint, || {
            chat.bodies(endpoint).into_iter().find(|own| own.to_string().contains("web-1"))
        })
    };
    let line = format!("Because: admin has taken the update back: {reason}");
    let (slack, teams, discord) = (by_hand("slack")?, by_hand("teams")?, by_hand("discord")?);
    let text = format!("[prod-eu] Rolled back: Deployment shop/web-1\nBack on: app:0\n{line}");
    assert_eq!(
        slack,
        json!({"text": text.replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
    );
    assert_eq!(
        teams["attachments"][0]["content"]["body"][2]["inlines"],
        json!([{"type": "TextRun", "text": line}])
    );
    assert_eq!(discord["content"], format!("```\n{}\n```", text.replace('`', "'")));
    assert_eq!(discord["allowed_mentions"], json!({"parse": []}));
    assert!(chat.bodies("slack").iter().all(|own| !own.to_string().contains("Updated")));
    assert_eq!(chat.told("Finished").len(), 1, "the members have reported too");

    let failures = || {
        Some(
            shop.list(tagwire_rig::manifests::Kind::new("v1", "Event"))
                .ok()?
                .into_iter()
                .find(|own| own["reason"] == "NotifyFailed")?["message"]
                .take(),
        )
    };
    assert_eq!(
        wait_for("the Warning", failures)?,
        "the endpoint gone was not notified: it answered HTTP 410"
    );
    shop.patch(UPDATE_POLICY, "prod", &json!({"spec": {"notify": [{"endpoint": "bank-only"}]}}))?;
    shop.wait_until(UPDATE_POLICY, "prod", |own| {
        own["status"]["conditions"][0]["reason"] == "UnknownEndpoint"
    })?;
    assert_eq!(chat.bodies("bank-only"), [] as [Value; 0]);

    each_transition_is_logged_and_sent(&host, &chat)?;
    let shown = [
        host.process.log(),
        fleet.api.text("/api/v1/events")?,
        host.get("/metrics")?,
        fleet.run(&["status", "-A", "-ojson"]).stdout,
    ];
    assert!(!shown.concat().contains("hunter2"));
    Ok(())
}

fn each_transition_is_logged_and_sent(host: &tagwire_rig::Host, chat: &Chat) -> Result<()> {
    let update = host.wait_for_log(&[r#""transition":"Updated""#, "web-2"])?;
    let fields =
        ["object", "actor", "place", "from", "to", "cause"].map(|name| update[name].clone());
    assert_eq!(
        fields,
        [
            "Deployment shop/web-2",
            "image-triggers",
            "app",
            "app:0",
            "app:1",
            "ImageStreamTag app:main"
        ]
    );
    let is_in_step = || {
        let logged = host
            .log(&[r#""transition":"#])
            .into_iter()
            .map(|own| format!("dev.tagwire.{}", own["transition"].as_str().unwrap()));
        let sent =
            chat.bodies("events").into_iter().map(|own| own["type"].as_str().unwrap().to_owned());
        logged.eq(sent).then_some(())
    };
    wait_for("one CloudEvent for each line of the audit log", is_in_step)?;
    let event =
        chat.bodies("events").into_iter().find(|own| own["type"] == "dev.tagwire.Updated").unwrap();
    assert_eq!(
        [&event["specversion"], &event["source"], &event["subject"]],
        ["1.0", "tagwire/prod-eu", "shop/Deployment/web-0"]
    );
    assert_eq!(chat.0.seen("events")[0].header("content-type"), "application/cloudevents+json");
    Ok(())
}

#[test]
fn two_hundred_updates_are_a_few_messages_and_a_policy_can_opt_out() -> Result<()> {
    let (world, chat) = (World::new()?, Chat::start());
    let (shop, lab) = (&world.shop, world.namespace("lab")?);
    for number in 0..200 {
        shop.create(&DEPLOYMENT.follower(&format!("web-{number}"), &[("app", "web:prod")]))?;
    }
    lab.create(&DEPLOYMENT.follower("quiet", &[("app", "web:prod")]))?;
    lab.create(&policy("quiet", json!({"notify": [], "changeCause": false})))?;
    let flag = chat.flag(&world, json!({"default": [{"endpoint": "json", "on": ["Updated"]}]}))?;
    let mut host = world.start(&[&flag, "--change-cause", "--no-normal-events"])?;
    lab.move_tag("web:prod", "web:2")?;
    shop.move_tag("web:prod", "web:2")?;
    let quiet = lab.wait_for_images(DEPLOYMENT, "quiet", &["web:2"])?;
    host.wait_for_metric("tagwire_writes_total", &[], |count| count == 201)?;
    // What is still being gathered is sent before the end.
    host.process.terminate()?;

    let told = chat.told("Updated");
    let objects: HashSet<_> =
        told.iter().flat_map(|own| own["objects"].as_array().unwrap()).collect();
    assert_eq!((objects.len(), objects.iter().all(|own| own["namespace"] == "shop")), (200, true));
    assert!(chat.bodies("json").len() <= 5, "{} messages", chat.bodies("json").len());
    let has_a_cause = |object: &Value| object["metadata"]["annotations"][CHANGE_CAUSE].is_string();
    assert_eq!([has_a_cause(&shop.get(DEPLOYMENT, "web-7")?), has_a_cause(&quiet)], [true, false]);
    assert_eq!(shop.events("web-7")?, [] as [Value; 0]);
    Ok(())
}

#[test]
fn an_update_outside_any_rollout_is_finished_once_and_not_again_after_a_restart() -> Result<()> {
    let (fleet, chat) = (Fleet::new()?, Chat::start());
    fleet.add_deployments(1)?;
    let flag = chat.flag(&fleet, json!({"default": [{"endpoint": "json"}]}))?;
    let mut host = fleet.start(&[&flag])?;
    fleet.release("app:1", PodState::Ready)?;
    chat.wait_for("Finished", "web-0")?;
    fleet.run(&["rollback", "-n=shop", "deploy/web-0"]).shows(0, &[]);
    chat.wait_for("RolledBack", "web-0")?;
    host.process.terminate()?;

    let mut host = fleet.start(&[&flag])?;
    host.wait_for_metric("tagwire_updates", &["soaking"], |count| count == 1)?;
    host.process.terminate()?;
    assert_eq!(["Updated", "Finished", "RolledBack"].map(|topic| chat.told(topic).len()), [1; 3]);
    Ok(())
}
