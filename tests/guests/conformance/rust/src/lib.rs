//! The Rust guest of the conformance suite. Each object's annotations name a scenario and its
//! argument; `../cases/` says what must come of it, in every language.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tagwire_sdk::{
    Access, Answer, Best, Description, Error, Event, Fetched, Grant, Handles, Health, HttpGet,
    Inputs, JobState, Kind, Object, OncePerImage, Path, Plan, Proposal, Reactor, Reading, Reads,
    Reference, Result, Retry, Starts, StreamTag, Triggers, Update, Value, Verb, Verdict,
    WorkloadKind, Workloads, context, derived_name, json, report,
};

const SCENARIO: &str = "conformance.example/scenario";
const GATE: &str = "conformance.example/gate";
const HEALTH: &str = "conformance.example/health";
const ARGUMENT: &str = "conformance.example/with";
const RESULT: &str = "conformance.plugin.tagwire.dev/result";

const SERVICE: Kind = Kind::new("v1", "Service");
const WIDGET: Kind = Kind::new("example.com/v1", "Widget");
const ZONE: Kind = Kind::new("example.com/v1", "Zone");
const WARM_UP: OncePerImage<'_> = OncePerImage::new("conformance", "warm-up");

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Conformance {
    greeting: String,
    workloads: Vec<WorkloadKind>,
}

impl Reactor for Conformance {
    fn describe(&self) -> Result<Description> {
        if !self.workloads.is_empty() {
            let workloads = Workloads::new(WorkloadKind::built_in(), &self.workloads)?;
            let handled = workloads.handles().map(|kind| kind.annotated(SCENARIO));
            return Ok(handled.fold(Description::new("conformance", "1.0.0"), Description::handles));
        }
        let description = Description::new("conformance", "1.0.0")
            .handles(Handles::new(WIDGET).annotated(SCENARIO))
            .handles(Handles::new(Kind::DEPLOYMENT).annotated(SCENARIO))
            .handles(Handles::new(Kind::CRON_JOB).labelled("conformance.example/*"))
            .handles(
                Handles::new(Kind::POD)
                    .annotated(SCENARIO)
                    .skip_controlled()
                    .with_status()
                    .read_only(),
            )
            .gates(Handles::new(Kind::DEPLOYMENT).annotated(GATE))
            .gates(Handles::new(WIDGET).annotated(GATE))
            .judges(Handles::new(Kind::DEPLOYMENT).annotated(HEALTH))
            .reads(
                Reads::labelled(Kind::CONFIG_MAP, "conformance.example/read").also_in("platform"),
            )
            .reads(Reads::on_demand(SERVICE))
            .reads(Reads::matching(Kind::NAMESPACE, json!({})))
            .reads(Reads::matching(ZONE, json!({})).cluster_scoped())
            .needs(Grant::on(Kind::CONFIG_MAP).verbs([Verb::Create, Verb::Patch, Verb::Delete]))
            .needs(Grant::on(WIDGET).field(Path::dotted("spec.example")))
            .needs(Grant::on(Kind::DEPLOYMENT).post("scale"))
            .needs(Grant::on(Kind::POD).field(Path::dotted("status.message")))
            .runs_jobs()
            .notifies("team")
            .queries("tickets")
            .starts(Starts::UnlessOpenshift)
            .retry(Retry::Eager)
            .event_source("conformance");
        match self.greeting.as_str() {
            "broken" => Err(Error::permanent("the greeting is broken")),
            "off" => Ok(description.off_because("the greeting is off")),
            "converges" => Ok(description.converges()),
            "reuses" => Ok(description.reuses_instances()),
            "any" => Ok(description.judges_any_kind()),
            _ => Ok(description),
        }
    }

    fn index(&self, object: &Object, triggers: &mut Triggers) -> Result<()> {
        match object.annotation(SCENARIO).unwrap_or_default() {
            "dropped" => report::warning("Dropped", "it follows nothing"),
            "unindexable" => return Err(Error::permanent("it cannot be indexed")),
            "stream-tag" => triggers.stream_tag(&stream_tag(argument(object))),
            _ => triggers.itself(),
        }
        Ok(())
    }

    fn react(&self, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        let scenario = object.annotation(SCENARIO).unwrap_or("images");
        match self.read(scenario, object, inputs)? {
            Some(result) => _ = plan.set_field(&Path::annotation(RESULT), result),
            None => act(scenario, object, inputs, plan)?,
        }
        Ok(())
    }

    fn gate(
        &self,
        object: &Object,
        proposal: &Proposal,
        inputs: &Inputs,
        plan: &mut Plan,
    ) -> Result<Verdict> {
        Ok(match object.annotation(GATE).unwrap_or_default() {
            "allow" => Verdict::Allow,
            "wait" => {
                let images = proposal.images.iter().map(|new| {
                    format!("{} {} {} {}", new.container, new.path, new.previous, new.image)
                });
                plan.run_again_after(Duration::from_mins(1));
                Verdict::Wait(format!("{}: {}", proposal.plugin, joined(images)))
            }
            "refuse" => {
                for new in proposal.images.iter().filter(|new| new.image.contains(argument(object)))
                {
                    plan.refuse(&new.image, "it is listed");
                }
                Verdict::Allow
            }
            "job" => match warm_up(object, &proposal.images[0].image, inputs, plan)? {
                (_, "succeeded") => Verdict::Allow,
                (name, state) => Verdict::Wait(format!("{name} {state}")),
            },
            _ => return Err(Error::retryable("the gate is stuck")),
        })
    }

    fn health(
        &self,
        object: &Object,
        update: &Update,
        inputs: &Inputs,
        plan: &mut Plan,
    ) -> Result<Health> {
        let argument = argument(object);
        Ok(match object.annotation(HEALTH).unwrap_or_default() {
            "progressing" => {
                plan.run_again_after(Duration::from_secs(5));
                Health::Progressing(argument.into())
            }
            "healthy" => Health::Healthy(show_update(update)?),
            "failed" => {
                Health::Failed(object["status"]["message"].as_str().unwrap_or_default().into())
            }
            "inputs" => {
                let services = inputs.objects(&SERVICE, &[("team", argument)]);
                Health::Healthy(show(services, names))
            }
            "delete" => {
                plan.delete(&Kind::CONFIG_MAP, "stuck", Some(argument));
                Health::Progressing("it is being deleted".into())
            }
            "error" => return Err(Error::retryable(argument)),
            _ => Health::NoEvidence("nothing runs".into()),
        })
    }
}

impl Conformance {
    /// The scenarios that only read, and whose result is some text.
    fn read(&self, scenario: &str, object: &Object, inputs: &Inputs) -> Result<Option<String>> {
        let argument = argument(object);
        let access = || {
            let access = object.pod_spec().map(|pod| Access::of(&pod)).unwrap_or_default();
            access.with_secret("first")
        };
        Ok(Some(match scenario {
            "context" => {
                let now = context::now().duration_since(UNIX_EPOCH)?.as_millis();
                format!("{} {now} {}", self.greeting, context::failed_attempts())
            }
            "identity" => {
                let kind = object.kind();
                let (namespace, name, uid) = (object.namespace(), object.name(), object.uid());
                let label = object.label("team").unwrap_or("none");
                format!("{} {} {namespace} {name} {uid} {label}", kind.api_version(), kind.name())
            }
            "references" => joined(argument.lines().map(reference)),
            "stream-tag" => show(inputs.stream_tag(&stream_tag(argument)), |tag| {
                [tag.image, tag.id, tag.source, tag.namespace, tag.name, tag.repository].join(" ")
            }),
            "object" => show(inputs.object(&Kind::CONFIG_MAP, argument), |found| {
                found["data"]["value"].as_str().unwrap_or_default().to_owned()
            }),
            "on-demand" => show(inputs.object(&SERVICE, argument), |found| found.name().to_owned()),
            "objects" => show(inputs.objects(&Kind::CONFIG_MAP, &[("team", argument)]), names),
            "object-in" => show(inputs.object_in(argument, &Kind::CONFIG_MAP, "shared"), |found| {
                found["data"]["value"].as_str().unwrap_or_default().to_owned()
            }),
            "objects-in" => {
                show(inputs.objects_in(argument, &Kind::CONFIG_MAP, &[("team", "all")]), names)
            }
            "namespace" => show(inputs.object(&Kind::NAMESPACE, object.namespace()), |found| {
                found.label("tier").unwrap_or_default().to_owned()
            }),
            "zones" => show(inputs.objects(&ZONE, &[]), names),
            "derived-name" => derived_name(argument, "deploy"),
            "workload" => {
                let workloads = Workloads::new(WorkloadKind::built_in(), &self.workloads)?;
                let containers = workloads.pod_spec(object).map(|pod| pod.containers());
                joined(containers.iter().flatten().map(|own| own.image_path.as_str().to_owned()))
            }
            "digest" => {
                let access = access().every(Duration::from_secs(5));
                show(inputs.digest(&argument.parse()?, &access), |found| dated(found, |own| own))
            }
            "fresh-digest" => show(inputs.digest(&argument.parse()?, &access()).fresh(), |own| own),
            "tags" => show(
                inputs.tags(&argument.parse()?, &access().once(7).shortlisted("text:.", "*")),
                |found| dated(found, joined),
            ),
            "pushes" => show(inputs.pushes(&argument.parse()?, &access()), |found| {
                let pushes = found.value.into_iter();
                joined(pushes.map(|push| format!("{} {} {}", push.tag, push.digest, push.at)))
            }),
            "http" => {
                let request = HttpGet::new("tickets", argument).query("for", object.name());
                show(inputs.http_get(&request.every(Duration::from_mins(1))), |fetched| {
                    let stale = fetched.stale.map(|own| format!(" stale {}", own.reason));
                    fetched.value + &stale.unwrap_or_default()
                })
            }
            "attestations" => show(
                inputs.attestations(&argument.parse()?, "urn:review", &access()).fresh(),
                |found| {
                    let found = found.iter();
                    joined(found.map(|own| {
                        format!("{} {} {}", own.predicate_type, own.signer, own.predicate)
                    }))
                },
            ),
            "facts" => show(inputs.facts(&argument.parse()?, &access()).fresh(), |facts| {
                let created = facts.created.map_or("-".into(), |time| time.to_string());
                let texts = facts
                    .labels
                    .iter()
                    .chain(&facts.annotations)
                    .map(|(key, value)| format!("{key}={value}"));
                let flags = [("empty", facts.empty), ("truncated", facts.truncated)];
                let flags = flags
                    .into_iter()
                    .filter(|(_, is_set)| *is_set)
                    .map(|(name, _)| name.to_owned());
                let parts = [facts.digest, created, facts.size.to_string()];
                joined(parts.into_iter().chain(facts.platforms).chain(texts).chain(flags))
            }),
            _ => return Ok(None),
        }))
    }
}

fn act(scenario: &str, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
    let (argument, example) = (argument(object), Path::dotted("spec.example"));
    let config_map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": "new"}});
    let pod = object.pod_spec();
    let pod_spec = pod.as_ref().map_or(&Value::Null, |pod| pod.value());
    match scenario {
        "images" => {
            if let Some(tag) = inputs.image_of(&StreamTag::new("web:prod")) {
                for container in pod.iter().flat_map(tagwire_sdk::PodSpec::containers) {
                    let because = if container.is_init { "init" } else { "main" };
                    plan.set_image(&container.image_path, &tag.image).because(because);
                }
                plan.notify("team", argument, &json!({"name": object.name()}));
            }
        }
        "candidates" => {
            for image in argument.lines() {
                let Some(objection) = inputs.objection(image) else {
                    plan.set_image(&example.join("image"), image);
                    break;
                };
                report::waiting(&format!("told {}: {}", objection.reason, objection.message));
                if !objection.try_next {
                    break;
                }
            }
        }
        "best" => {
            let candidates = argument.lines().map(str::parse).collect::<Result<Vec<_>, _>>()?;
            let pinned = |image: &Reference, digest: &str| image.with_digest(digest).ok();
            match inputs.best_image(candidates, &Access::default(), pinned) {
                Best::Image(image) => {
                    _ = plan.set_image(&example.join("image"), &image.to_string());
                }
                Best::None => report::waiting("the best is none"),
                Best::Unknown => report::waiting("the best is unknown"),
            }
        }
        "fields" => {
            plan.set_field(&example.join("a/b~c").join("deep"), json!([1, true, argument]));
            plan.remove_field(&example.join("old"));
        }
        "status" => {
            let phase = object["status"]["phase"].as_str().unwrap_or_default();
            plan.set_field(&Path::dotted("status.message"), format!("it is {phase}"));
        }
        "requests" if object.annotation(RESULT).is_none() => {
            plan.create(&config_map("created"));
            plan.patch(&Kind::CONFIG_MAP, "patched", &json!({"data": {"value": "new"}}));
            plan.delete(&Kind::CONFIG_MAP, "deleted", Some(argument));
            plan.set_field(&Path::annotation(RESULT), "done");
        }
        "post" if object.annotation(RESULT).is_none() => {
            plan.post("scale", &json!({"spec": {"replicas": 3}}));
            plan.set_field(&Path::annotation(RESULT), "done");
        }
        "answers" => {
            plan.create(&config_map("one"))
                .answer(Answer::failure(409).containing("terminating"))
                .answer(Answer::success(409))
                .answer(Answer::wait(403, "there is no room").containing("quota"))
                .on_failure(Event::new("NoOne", "One is missing").regarding(
                    &Kind::CONFIG_MAP,
                    "two",
                    "",
                ))
                .independent()
                .permanent();
            plan.create(&config_map("two")).answer(Answer::success(409)).independent();
        }
        "uses" => _ = plan.set_field(&example.join("image"), argument).uses(argument, pod_spec),
        "approval" => {
            plan.set_field(&example.join("image"), argument).uses(argument, pod_spec);
            plan.require_approval();
        }
        "pull" => plan.pull(argument, pod_spec),
        "events" => {
            let other = Event::new("Elsewhere", "on another object");
            plan.announce(&Event::new("Announced", argument));
            plan.warn(&other.regarding(&Kind::CONFIG_MAP, "other", "uid-of-other"));
            report::warning("Standing", "a standing fault");
            report::waiting("a standing wait");
            plan.run_again_after(Duration::from_secs(90));
            _ = inputs.object(&Kind::CONFIG_MAP, "wanted").or_warn();
        }
        "job" => {
            let (name, state) = warm_up(object, argument, inputs, plan)?;
            plan.set_field(&Path::annotation(RESULT), format!("{name} {state}"));
        }
        "ungranted" => _ = plan.set_field(&Path::dotted("spec.replicas"), 0),
        "retryable" => return Err(Error::retryable(argument)),
        "permanent" => return Err(Error::permanent(argument)),
        "notice" => report::notify(argument, "it waits", &json!({"name": object.name()})),
        "crash" => panic!("{argument}"),
        _ => {}
    }
    Ok(())
}

fn warm_up(
    object: &Object,
    image: &str,
    inputs: &Inputs,
    plan: &mut Plan,
) -> Result<(String, &'static str)> {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": image}]});
    let run = WARM_UP.run(object, image, &json!({"template": {"spec": pod}}), inputs, plan)?;
    let state = match run.state {
        JobState::Running => "running",
        JobState::Succeeded => "succeeded",
        JobState::Failed => "failed",
    };
    Ok((run.name, state))
}

fn show_update(update: &Update) -> Result<String> {
    let time =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).map(|own| own.as_millis().to_string());
    let soak = update.healthy_since.map_or(Ok("-".into()), time)?;
    let flags = [("rollback", update.is_rollback), ("deleting", update.may_delete)];
    let flags = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.to_owned());
    let images = update
        .images
        .iter()
        .map(|new| format!("{} {} {} {}", new.container, new.path, new.previous, new.image));
    Ok(format!("[{}]", joined([time(update.since)?, soak].into_iter().chain(flags).chain(images))))
}

fn argument(object: &Object) -> &str {
    object.annotation(ARGUMENT).unwrap_or_default()
}

/// `STREAM:TAG`, `NAMESPACE/STREAM:TAG` or `REPOSITORY TAG`.
fn stream_tag(text: &str) -> StreamTag {
    match (text.split_once(' '), text.split_once('/')) {
        (Some((repository, tag)), _) => StreamTag::in_repository(repository, tag),
        (_, Some((namespace, name))) => StreamTag::new(name).in_namespace(namespace),
        _ => StreamTag::new(text),
    }
}

fn reference(text: &str) -> String {
    let parts = || {
        let image: Reference = text.parse().ok()?;
        let retagged = image.with_tag("new").ok()?;
        let pinned = retagged.with_digest(image.digest().unwrap_or_default()).unwrap_or(retagged);
        let (tag, digest) = (image.tag().unwrap_or("-"), image.digest().map_or("-", |_| "pinned"));
        Some(format!("{} {} {tag} {digest} {pinned}", image.registry(), image.path()))
    };
    parts().unwrap_or_else(|| "invalid".into())
}

fn show<T>(reading: Reading<T>, present: impl FnOnce(T) -> String) -> String {
    match reading {
        Reading::Present(value) => present(value),
        Reading::Absent(_) => "absent".into(),
        Reading::Unknown(problem) => format!("unknown {}", problem.reason),
    }
}

fn dated<T>(fetched: Fetched<T>, show: impl FnOnce(T) -> String) -> String {
    let stale = fetched.stale.map(|problem| format!(" stale {}", problem.reason));
    show(fetched.value) + &stale.unwrap_or_default()
}

fn names(objects: Vec<Object>) -> String {
    joined(objects.into_iter().map(|object| object.name().to_owned()))
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

tagwire_sdk::export!(Conformance);
