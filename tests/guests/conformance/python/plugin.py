"""The Python guest of the conformance suite.

Each object's annotations name a scenario and its argument; `../cases/` says what must come of it,
in every language.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from tagwire import (
    Absent,
    Access,
    Allow,
    Answer,
    Attestation,
    Description,
    Event,
    Failed,
    Grant,
    Handles,
    Health,
    Healthy,
    ImageFacts,
    ImageUse,
    InvalidReferenceError,
    JobRun,
    Kind,
    NoEvidence,
    Object,
    ObjectRef,
    OncePerImage,
    Path,
    PermanentError,
    Plugin,
    Present,
    Progressing,
    Proposal,
    Push,
    Reading,
    Reads,
    Reference,
    ResolvedTag,
    RetryableError,
    Stale,
    StreamTag,
    Unknown,
    Update,
    Verdict,
    Wait,
    WorkloadKind,
    Workloads,
    context,
    derived_name,
    inputs,
    plan,
    report,
    triggers,
)

T = TypeVar("T")

SCENARIO = "conformance.example/scenario"
GATE = "conformance.example/gate"
HEALTH = "conformance.example/health"
ARGUMENT = "conformance.example/with"
RESULT = "conformance.plugin.tagwire.dev/result"

SERVICE = Kind("v1", "Service")
WIDGET = Kind("example.com/v1", "Widget")
ZONE = Kind("example.com/v1", "Zone")
EXAMPLE = Path.dotted("spec.example")
WARM_UP = OncePerImage("conformance", "warm-up")


@dataclass
class Conformance(Plugin):
    greeting: str = ""
    workloads: list[WorkloadKind] = field(default_factory=list)

    def describe(self) -> Description:
        if self.greeting == "broken":
            raise PermanentError("the greeting is broken")
        if self.workloads:
            handles = Workloads(self.workloads).handles(annotations=[SCENARIO])
            return Description("conformance", "1.0.0", handles=handles)
        labelled = Reads.labelled(Kind.CONFIG_MAP, "conformance.example/read")
        return Description(
            "conformance",
            "1.0.0",
            handles=[
                Handles(WIDGET, annotations=[SCENARIO]),
                Handles(Kind.DEPLOYMENT, annotations=[SCENARIO]),
                Handles(Kind.CRON_JOB, labels=["conformance.example/*"]),
                Handles(
                    Kind.POD,
                    annotations=[SCENARIO],
                    skip_controlled=True,
                    status=True,
                    read_only=True,
                ),
            ],
            gates=[Handles(kind, annotations=[GATE]) for kind in (Kind.DEPLOYMENT, WIDGET)],
            judges=[Handles(Kind.DEPLOYMENT, annotations=[HEALTH])],
            judges_any_kind=self.greeting == "any",
            reads=[
                replace(labelled, namespaces=["platform"]),
                Reads(Kind.NAMESPACE),
                Reads(ZONE, cluster_scoped=True),
                Reads(SERVICE, watch=False),
            ],
            grants=[
                Grant(Kind.CONFIG_MAP, verbs=["create", "patch", "delete"]),
                Grant(WIDGET, fields=[EXAMPLE]),
                Grant(Kind.DEPLOYMENT, post=["scale"]),
                Grant(Kind.POD, fields=[Path.dotted("status.message")]),
            ],
            runs_jobs=True,
            notifies=["team"],
            queries=["tickets"],
            starts="unless-openshift",
            off_because="the greeting is off" if self.greeting == "off" else None,
            converges=self.greeting == "converges",
            reuses_instances=self.greeting == "reuses",
            retry="eager",
            event_source="conformance",
        )

    def index(self, obj: Object) -> None:
        match obj.annotations.get(SCENARIO):
            case "dropped":
                report.warning("Dropped", "it follows nothing")
            case "unindexable":
                raise PermanentError("it cannot be indexed")
            case "stream-tag":
                triggers.stream_tag(stream_tag(obj.annotations[ARGUMENT]))
            case _:
                triggers.itself()

    def react(self, obj: Object) -> None:
        scenario = obj.annotations.get(SCENARIO, "images")
        argument = obj.annotations.get(ARGUMENT, "")
        result = self.read(scenario, argument, obj)
        if result is None:
            act(scenario, argument, obj)
        else:
            plan.set_field(Path.annotation(RESULT), result)

    def gate(self, obj: Object, proposal: Proposal) -> Verdict:
        match obj.annotations[GATE]:
            case "allow":
                return Allow()
            case "wait":
                images = (f"{i.container} {i.path} {i.previous} {i.image}" for i in proposal.images)
                plan.run_again_after(timedelta(minutes=1))
                return Wait(f"{proposal.plugin}: {', '.join(images)}")
            case "refuse":
                for new in proposal.images:
                    if obj.annotations[ARGUMENT] in new.image:
                        plan.refuse(new.image, "it is listed")
                return Allow()
            case "job":
                run = warm_up(obj, proposal.images[0].image)
                return Allow() if run.state == "succeeded" else Wait(f"{run.name} {run.state}")
        raise RetryableError("the gate is stuck")

    def health(self, obj: Object, update: Update) -> Health:
        argument = obj.annotations.get(ARGUMENT, "")
        verdict: Health = NoEvidence("nothing runs")
        match obj.annotations.get(HEALTH):
            case "progressing":
                plan.run_again_after(timedelta(seconds=5))
                verdict = Progressing(argument)
            case "healthy":
                verdict = Healthy(show_update(update))
            case "failed":
                verdict = Failed(obj["status"]["message"])
            case "inputs":
                services = inputs.objects(SERVICE, {"team": argument})
                verdict = Healthy(show(services, names))
            case "delete":
                plan.delete(Kind.CONFIG_MAP, "stuck", uid=argument)
                verdict = Progressing("it is being deleted")
            case "error":
                raise RetryableError(argument)
        return verdict

    def read(self, scenario: str, argument: str, obj: Object) -> str | None:
        """The scenarios that only read, and whose result is some text."""
        pod, first = obj.pod_spec, ["first"]
        match scenario:
            case "context":
                return f"{self.greeting} {milliseconds(context.now())} {context.failed_attempts()}"
            case "identity":
                kind, team = obj.kind, obj.labels.get("team", "none")
                return f"{kind.api_version} {kind.name} {obj.namespace} {obj.name} {obj.uid} {team}"
            case "references":
                return ", ".join(map(show_reference, argument.splitlines()))
            case "stream-tag":
                return show(inputs.stream_tag(stream_tag(argument)), show_tag)
            case "object":
                config = inputs.object(Kind.CONFIG_MAP, argument)
                return show(config, lambda found: found.at("data.value"))
            case "on-demand":
                return show(inputs.object(SERVICE, argument), lambda found: found.name)
            case "objects":
                configs = inputs.objects(Kind.CONFIG_MAP, {"team": argument})
                return show(configs, names)
            case "object-in":
                config = inputs.object_in(argument, Kind.CONFIG_MAP, "shared")
                return show(config, lambda found: found.at("data.value"))
            case "objects-in":
                return show(inputs.objects_in(argument, Kind.CONFIG_MAP, {"team": "all"}), names)
            case "namespace":
                namespace = inputs.object(Kind.NAMESPACE, obj.namespace)
                return show(namespace, lambda found: found.labels["tier"])
            case "zones":
                return show(inputs.objects(ZONE), names)
            case "derived-name":
                return derived_name(argument, "deploy")
            case "workload":
                containers = Workloads(self.workloads).pod_spec(obj).containers
                return ", ".join(str(container.image_path) for container in containers)
            case "digest":
                access = Access(pod, pull_secrets=first, interval=timedelta(seconds=5))
                return show(inputs.digest(Reference.parse(argument), access), str)
            case "fresh-digest":
                digest = inputs.digest(Reference.parse(argument), Access(pod, pull_secrets=first))
                return (
                    f"unknown {digest.reason}" if isinstance(digest, Stale) else show(digest, str)
                )
            case "tags":
                access = Access(pod, pull_secrets=first, poll=False, round=7)
                access = replace(access, shortlist="text:.", shortlist_form="*")
                return show(inputs.tags(Reference.parse(argument), access), ", ".join)
            case "pushes":
                pushes = inputs.pushes(Reference.parse(argument), Access(pod, pull_secrets=first))
                return show(pushes, lambda found: ", ".join(map(show_push, found)))
            case "http":
                query, interval = {"for": obj.name}, timedelta(minutes=1)
                return show(inputs.http_get("tickets", argument, query, interval=interval), str)
            case "attestations":
                access = Access(pod, pull_secrets=first)
                attested = inputs.attestations(Reference.parse(argument), "urn:review", access)
                return show(attested, lambda found: ", ".join(map(show_attestation, found)))
            case "facts":
                facts = inputs.facts(Reference.parse(argument), Access(pod, pull_secrets=first))
                return show(facts, show_facts)
        return None


def show_update(update: Update) -> str:
    soak = milliseconds(update.healthy_since) if update.healthy_since else "-"
    flags = {"rollback": update.is_rollback, "deleting": update.may_delete}
    parts = [str(milliseconds(update.since)), str(soak)]
    parts += [name for name, is_set in flags.items() if is_set]
    parts += [f"{i.container} {i.path} {i.previous} {i.image}" for i in update.images]
    return f"[{', '.join(parts)}]"


def show_attestation(own: Attestation) -> str:
    predicate = json.dumps(own.predicate, separators=(",", ":"))
    return f"{own.predicate_type} {own.signer} {predicate}"


def show_facts(facts: ImageFacts) -> str:
    created = "-" if facts.created is None else milliseconds(facts.created)
    texts = [f"{key}={value}" for key, value in (*facts.labels.items(), *facts.annotations.items())]
    flags = ["empty"] * facts.empty + ["truncated"] * facts.truncated
    return ", ".join(
        [facts.digest, str(created), str(facts.size), *facts.platforms, *texts, *flags]
    )


def offer(candidates: list[str]) -> None:
    for image in candidates:
        if (objection := inputs.objection(image)) is None:
            plan.set_image(EXAMPLE / "image", image)
            return
        report.waiting(f"told {objection.reason}: {objection.message}")
        if not objection.try_next:
            return


def act(scenario: str, argument: str, obj: Object) -> None:
    match scenario:
        case "images":
            if tag := inputs.image_of(StreamTag("web", "prod")):
                for container in obj.pod_spec.containers:
                    because = "init" if container.is_init else "main"
                    plan.set_image(container.image_path, tag.image, because=because)
                plan.notify("team", argument, data={"name": obj.name})
        case "candidates":
            offer(argument.splitlines())
        case "best":
            best = inputs.best_image(map(Reference.parse, argument.splitlines()))
            if isinstance(best, Reference):
                plan.set_image(EXAMPLE / "image", best)
            else:
                report.waiting(f"the best is {best}")
        case "fields":
            plan.set_field(EXAMPLE / "a/b~c" / "deep", [1, True, argument])
            plan.remove_field(EXAMPLE / "old")
        case "status":
            plan.set_field(Path.dotted("status.message"), f"it is {obj.at('status.phase')}")
        case "requests" if RESULT not in obj.annotations:
            plan.create(config_map("created"))
            plan.patch(Kind.CONFIG_MAP, "patched", {"data": {"value": "new"}})
            plan.delete(Kind.CONFIG_MAP, "deleted", uid=argument)
            plan.set_field(Path.annotation(RESULT), "done")
        case "post" if RESULT not in obj.annotations:
            plan.post("scale", {"spec": {"replicas": 3}})
            plan.set_field(Path.annotation(RESULT), "done")
        case "answers":
            exists, two = Answer("success", code=409), ObjectRef(Kind.CONFIG_MAP, "two")
            plan.create(
                config_map("one"),
                answers=[
                    Answer("failure", code=409, message_contains="terminating"),
                    exists,
                    Answer("wait", code=403, message_contains="quota", because="there is no room"),
                ],
                failure_events=[Event("NoOne", "One is missing", regarding=two)],
                independent=True,
                permanent=True,
            )
            plan.create(config_map("two"), answers=[exists], independent=True)
        case "uses":
            plan.set_field(EXAMPLE / "image", argument, uses=[ImageUse(argument, obj.pod_spec)])
        case "approval":
            plan.set_field(EXAMPLE / "image", argument, uses=[ImageUse(argument)])
            plan.require_approval()
        case "pull":
            plan.pull(ImageUse(argument, obj.pod_spec))
        case "events":
            other = ObjectRef(Kind.CONFIG_MAP, "other", "uid-of-other")
            plan.announce(Event("Announced", argument))
            plan.warn(Event("Elsewhere", "on another object", regarding=other))
            report.warning("Standing", "a standing fault")
            report.waiting("a standing wait")
            plan.run_again_after(timedelta(seconds=90))
            inputs.object(Kind.CONFIG_MAP, "wanted").or_warn()
        case "job":
            run = warm_up(obj, argument)
            plan.set_field(Path.annotation(RESULT), f"{run.name} {run.state}")
        case "ungranted":
            plan.set_field(Path.dotted("spec.replicas"), 0)
        case "retryable":
            raise RetryableError(argument)
        case "permanent":
            raise PermanentError(argument)
        case "notice":
            report.notify(argument, "it waits", data={"name": obj.name})
        case "crash":
            raise RuntimeError(argument)


def warm_up(obj: Object, image: str) -> JobRun:
    pod = {"restartPolicy": "Never", "containers": [{"name": "job", "image": image}]}
    return WARM_UP.run(obj, image, {"template": {"spec": pod}})


def config_map(name: str) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {"value": "new"},
    }


def stream_tag(text: str) -> StreamTag:
    """Reads `STREAM:TAG`, `NAMESPACE/STREAM:TAG` or `REPOSITORY TAG`."""
    if " " in text:
        repository, tag = text.split(" ")
        return StreamTag(repository, tag, by_repository=True)
    namespace, _, name = text.rpartition("/")
    return StreamTag.parse(name, namespace=namespace)


def show(reading: Reading[T] | Stale[T], present: Callable[[T], str]) -> str:
    match reading:
        case Present(value):
            return present(value)
        case Stale(value, reason):
            return f"{present(value)} stale {reason}"
        case Absent():
            return "absent"
        case Unknown(reason):
            return f"unknown {reason}"


def names(objects: list[Object]) -> str:
    return ", ".join(obj.name for obj in objects)


def show_reference(text: str) -> str:
    try:
        image = Reference.parse(text)
    except InvalidReferenceError:
        return "invalid"
    changed = image.with_tag("new")
    with suppress(InvalidReferenceError):
        changed = changed.with_digest(image.digest or "")
    pinned = "pinned" if image.digest else "-"
    return f"{image.registry} {image.path} {image.tag or '-'} {pinned} {changed}"


def show_tag(tag: ResolvedTag) -> str:
    return f"{tag.image} {tag.id} {tag.source} {tag.namespace} {tag.name} {tag.repository}"


def show_push(push: Push) -> str:
    return f"{push.tag} {push.digest} {milliseconds(push.at)}"


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
