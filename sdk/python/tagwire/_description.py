"""What a plugin tells the host about itself."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from ._job import job_label
from ._kind import Kind
from ._path import Path
from ._wire import Message


@dataclass(frozen=True)
class Handles(Message):
    """A kind that a plugin reacts to, gates or judges, with a filter that comes before any call.

    An object passes if it has one of the keys in `annotations` or `labels`. A final `*` makes a
    key a prefix. With neither list, every object passes.
    """

    kind: Kind
    _: KW_ONLY
    annotations: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    skip_controlled: bool = False
    """Skip the objects that a controller owns."""
    status: bool = False
    """See the `status`, react to each change of it, and write to it. Not for a gate."""
    read_only: bool = False
    """Change nothing but the `status`, so that the host needs no right to."""


@dataclass(frozen=True)
class Reads(Message):
    """A kind that a plugin reads through `inputs.object` or `inputs.objects`."""

    kind: Kind
    _: KW_ONLY
    selector: Mapping[str, Any] = field(default_factory=dict)
    """A Kubernetes label selector. The host keeps every match in memory, so make it narrow."""
    watch: bool = True
    """If false, the host asks the API server at each read by name, and a change wakes nobody.

    Only `Plugin.health` can then use `inputs.objects`, and it gets the 100 newest.
    """
    namespaces: list[str] = field(default_factory=list)
    """Those for `inputs.object_in` and `inputs.objects_in`. The operator must grant them."""
    cluster_scoped: bool = False
    """Whether the kind is cluster-scoped. Kubernetes' own kinds do not need this."""

    @staticmethod
    def labelled(kind: Kind, key: str) -> "Reads":
        """The objects that have this label, whatever its value."""
        return Reads(kind, selector={"matchExpressions": [{"key": key, "operator": "Exists"}]})

    def _members(self) -> dict[str, Any]:
        members = super()._members()
        # Earlier hosts refuse this key.
        if not self.namespaces:
            del members["namespaces"]
        return members


@dataclass(frozen=True)
class Grant(Message):
    """Something beyond the defaults that a plugin's plans do with one kind."""

    kind: Kind
    _: KW_ONLY
    verbs: list[Literal["create", "patch", "delete"]] = field(default_factory=list)
    """What they do to other objects of this kind."""
    fields: list[Path] = field(default_factory=list)
    """The fields of the object reacted to, and all below them. A key of `*` is any one key."""
    post: list[str] = field(default_factory=list)
    """The subresources of the object reacted to."""


@dataclass(frozen=True)
class Description(Message):
    """What a plugin is, and what it needs from the host."""

    name: str
    """A DNS label, unique among the host's plugins."""
    version: str
    _: KW_ONLY
    handles: list[Handles] = field(default_factory=list)
    """The kinds whose objects reach `Plugin.index` and `Plugin.react`."""
    gates: list[Handles] = field(default_factory=list)
    """The kinds whose new images must pass `Plugin.gate`."""
    judges: list[Handles] = field(default_factory=list)
    """The kinds whose updates `Plugin.health` judges."""
    judges_any_kind: bool = False
    """`Plugin.health` judges every kind that `judges` does not name, too."""
    reads: list[Reads] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    """The plugin does not start unless its `NAME.yaml` has these."""
    runs_jobs: bool = False
    """Adds the read and the grant that `OncePerImage` needs."""
    notifies: list[str] = field(default_factory=list)
    """The `endpoints` that `NAME.yaml` must have, for `plan.notify`."""
    queries: list[str] = field(default_factory=list)
    """Those that it must have with `read: true`, for `inputs.http_get`."""
    starts: Literal["always", "unless-openshift", "when-enabled", "never-on-openshift"] = "always"
    """`enabled` in `NAME.yaml` overrides all but the last."""
    off_because: str | None = None
    """Keeps the plugin from starting, for a reason that the host logs."""
    converges: bool = False
    """A plan that has gone through leaves nothing more to do, so its write causes no call."""
    reuses_instances: bool = False
    """Lets a call run in an instance that has served the same namespace, which is cheaper."""
    retry: Literal["steady", "eager"] = "steady"
    """The waits after retryable failures: 1 s doubling to 30 s, or 5 ms doubling to 1000 s."""
    event_source: str = "tagwire"
    """The `source.component` of the plugin's Events."""

    def _members(self) -> dict[str, Any]:
        members = super()._members()
        # A host from before `health` refuses this key.
        if not self.judges:
            del members["judges"]
        if members.pop("runsJobs", False):
            members["reads"] = [*self.reads, Reads.labelled(Kind.JOB, job_label(self.name))]
            members["grants"] = [*self.grants, Grant(Kind.JOB, verbs=["create"])]
        return members
