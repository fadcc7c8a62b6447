package tagwire

import "encoding/json"

// A Description says what a plugin is and what it needs. Only Name and Version are required.
type Description struct {
	// Name is a DNS label, unique among the host's plugins.
	Name    string `json:"name"`
	Version string `json:"version"`

	// Handles picks the objects that reach a [Reactor].
	Handles []Filter `json:"handles,omitempty"`
	// Gates picks the objects whose new images must pass a [Gate].
	Gates []Filter `json:"gates,omitempty"`
	// Judges picks the objects whose updates a [Judge] is asked about.
	Judges []Filter `json:"judges,omitempty"`
	// JudgesAnyKind adds the objects of every kind that Judges does not name.
	JudgesAnyKind bool `json:"judgesAnyKind,omitempty"`
	// Reads lists the kinds that [Inputs.Object] and [Inputs.Objects] may be asked for.
	Reads []Read `json:"reads,omitempty"`
	// Grants lists what the plans need beyond the defaults.
	Grants []Grant `json:"grants,omitempty"`
	// Notifies lists the endpoints that the operator must name, for [Plan.Notify].
	Notifies []string `json:"notifies,omitempty"`
	// Queries lists those that the operator must also let it read, for [Inputs.HTTPGet].
	Queries []string `json:"queries,omitempty"`
	// RunsJobs adds the read and the grant that [OncePerImage] needs.
	RunsJobs bool `json:"-"`

	// Starts defaults to [StartsAlways].
	Starts Starts `json:"starts,omitempty"`
	// OffBecause, if set, keeps the plugin from starting. The host logs it.
	OffBecause string `json:"offBecause,omitempty"`
	// Converges says that a plan which has gone through leaves nothing more to do, so that its
	// write causes no call.
	Converges bool `json:"converges,omitempty"`
	// ReusesInstances lets a call run in an instance that has served the same namespace, which is
	// much cheaper. Whatever an earlier call has left in a package variable may then be there.
	ReusesInstances bool `json:"reusesInstances,omitempty"`
	// Retry defaults to [RetrySteady].
	Retry Retry `json:"retry,omitempty"`
	// EventSource is the source.component of the plugin's Events. It defaults to "tagwire".
	EventSource string `json:"eventSource,omitempty"`
}

// A Filter picks objects of one kind. The host applies it before any call.
type Filter struct {
	Kind
	// An object must have one of these keys, if there are any. A final * makes a key a prefix.
	Annotations []string `json:"annotations,omitempty"`
	Labels      []string `json:"labels,omitempty"`
	// SkipControlled leaves out the objects that a controller owns.
	SkipControlled bool `json:"skipControlled,omitempty"`
	// Status lets a [Reactor] see the status, react to it and write to it. It is not for gates.
	Status bool `json:"status,omitempty"`
	// ReadOnly promises to change nothing but the status, so that the host needs no right to.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// A Read is a kind that a plugin reads through [Inputs].
type Read struct {
	Kind Kind
	// Selector picks the objects that the host watches and keeps in memory, so make it narrow.
	Selector Selector
	// OnDemand has the host keep none, and ask the API server at each [Inputs.Object].
	// A change then wakes nobody. Only a [Judge] can use [Inputs.Objects], and it gets the 100 newest.
	OnDemand bool
	// Namespaces are those for [Inputs.ObjectIn] and [Inputs.ObjectsIn]. The operator must grant them.
	Namespaces []string
	// ClusterScoped is for such a kind, unless it is one of Kubernetes' own.
	ClusterScoped bool
}

// MarshalJSON implements [json.Marshaler].
func (r Read) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Kind
		Selector      Selector `json:"selector"`
		Watch         bool     `json:"watch"`
		Namespaces    []string `json:"namespaces,omitempty"`
		ClusterScoped bool     `json:"clusterScoped,omitempty"`
	}{r.Kind, r.Selector, !r.OnDemand, r.Namespaces, r.ClusterScoped})
}

// A Selector is a Kubernetes label selector. The zero value matches everything.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// A Requirement is one expression of a [Selector].
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"` // In, NotIn, Exists or DoesNotExist
	Values   []string `json:"values,omitempty"`
}

// HasLabel selects the objects that have this label, whatever its value.
func HasLabel(key string) Selector {
	return Selector{MatchExpressions: []Requirement{{Key: key, Operator: "Exists"}}}
}

// A Grant is something beyond the defaults that a plugin's plans do with one kind.
type Grant struct {
	Kind
	// Verbs act on other objects of this kind.
	Verbs []Verb `json:"verbs,omitempty"`
	// Fields are those of the object reacted to, each with all below it. A * is any one key.
	Fields []Path `json:"fields,omitempty"`
	// Post lists subresources of the object reacted to.
	Post []string `json:"post,omitempty"`
}

// A Verb is what a plan does to another object.
type Verb string

// The verbs for [Plan.Create], [Plan.Patch] and [Plan.Delete].
const (
	VerbCreate Verb = "create"
	VerbPatch  Verb = "patch"
	VerbDelete Verb = "delete"
)

// Starts says on which clusters a plugin runs.
type Starts string

// The key `enabled` in NAME.yaml overrides all of these but the last.
const (
	StartsAlways           Starts = "always"
	StartsWhenEnabled      Starts = "when-enabled"
	StartsUnlessOpenShift  Starts = "unless-openshift"
	StartsNeverOnOpenShift Starts = "never-on-openshift"
)

// Retry chooses the waits after retryable failures.
type Retry string

const (
	// RetrySteady waits 1 s, doubling to 30 s.
	RetrySteady Retry = "steady"
	// RetryEager waits 5 ms, doubling to 1000 s, with 10 retries a second for the whole plugin.
	RetryEager Retry = "eager"
)
