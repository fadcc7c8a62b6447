// The Go guest of the conformance suite. Each object's annotations name a scenario and its
// argument; ../cases says what must come of it, in every language.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"tagwire.dev/sdk/tagwire"
)

const (
	scenarioKey = "conformance.example/scenario"
	gateKey     = "conformance.example/gate"
	healthKey   = "conformance.example/health"
	argumentKey = "conformance.example/with"
	resultKey   = "conformance.plugin.tagwire.dev/result"
)

var (
	service = tagwire.Kind{APIVersion: "v1", Name: "Service"}
	widget  = tagwire.Kind{APIVersion: "example.com/v1", Name: "Widget"}
	zone    = tagwire.Kind{APIVersion: "example.com/v1", Name: "Zone"}
)

type conformance struct {
	Greeting  string                 `json:"greeting"`
	Workloads []tagwire.WorkloadKind `json:"workloads"`
}

func init() { tagwire.Register(&conformance{}) }
func main() {}

func (c *conformance) Describe() (tagwire.Description, error) {
	if len(c.Workloads) > 0 {
		workloads, err := tagwire.NewWorkloads(c.Workloads...)
		handles := workloads.Filters(tagwire.Filter{Annotations: []string{scenarioKey}})
		return tagwire.Description{Name: "conformance", Version: "1.0.0", Handles: handles}, err
	}
	description := tagwire.Description{
		Name:    "conformance",
		Version: "1.0.0",
		Handles: []tagwire.Filter{
			{Kind: widget, Annotations: []string{scenarioKey}},
			{Kind: tagwire.Deployment, Annotations: []string{scenarioKey}},
			{Kind: tagwire.CronJob, Labels: []string{"conformance.example/*"}},
			{Kind: tagwire.Pod, Annotations: []string{scenarioKey}, SkipControlled: true, Status: true, ReadOnly: true},
		},
		Gates: []tagwire.Filter{
			{Kind: tagwire.Deployment, Annotations: []string{gateKey}},
			{Kind: widget, Annotations: []string{gateKey}},
		},
		Judges: []tagwire.Filter{{Kind: tagwire.Deployment, Annotations: []string{healthKey}}},
		Reads: []tagwire.Read{
			{Kind: tagwire.ConfigMap, Selector: tagwire.HasLabel("conformance.example/read"), Namespaces: []string{"platform"}},
			{Kind: tagwire.Namespace},
			{Kind: zone, ClusterScoped: true},
			{Kind: service, OnDemand: true},
		},
		Grants: []tagwire.Grant{
			{Kind: tagwire.ConfigMap, Verbs: []tagwire.Verb{tagwire.VerbCreate, tagwire.VerbPatch, tagwire.VerbDelete}},
			{Kind: widget, Fields: []tagwire.Path{example}},
			{Kind: tagwire.Deployment, Post: []string{"scale"}},
			{Kind: tagwire.Pod, Fields: []tagwire.Path{"/status/message"}},
		},
		RunsJobs:    true,
		Notifies:    []string{"team"},
		Queries:     []string{"tickets"},
		Starts:      tagwire.StartsUnlessOpenShift,
		Retry:       tagwire.RetryEager,
		EventSource: "conformance",
	}
	switch c.Greeting {
	case "broken":
		return tagwire.Description{}, errors.New("the greeting is broken")
	case "converges":
		description.Converges = true
	case "reuses":
		description.ReusesInstances = true
	case "any":
		description.JudgesAnyKind = true
	case "off":
		description.OffBecause = "the greeting is off"
	}
	return description, nil
}

func (*conformance) Index(object *tagwire.Object, triggers *tagwire.Triggers) error {
	switch object.Annotations[scenarioKey] {
	case "dropped":
		tagwire.Warnf("Dropped", "it follows nothing")
	case "unindexable":
		return errors.New("it cannot be indexed")
	case "stream-tag":
		triggers.StreamTag(streamTag(object.Annotations[argumentKey]))
	default:
		triggers.Itself()
	}
	return nil
}

func (c *conformance) React(object *tagwire.Object, inputs *tagwire.Inputs, plan *tagwire.Plan) error {
	scenario := cmp.Or(object.Annotations[scenarioKey], "images")
	result, err := c.read(scenario, object, inputs)
	if errors.Is(err, errNoRead) {
		return act(scenario, object, inputs, plan)
	}

	var unreadable *tagwire.UnreadableError
	switch {
	case errors.Is(err, tagwire.ErrAbsent):
		result = "absent"
	case errors.As(err, &unreadable) && unreadable.Stale && scenario != "fresh-digest":
		result += " stale " + unreadable.Reason
	case unreadable != nil:
		result = "unknown " + unreadable.Reason
	case err != nil:
		return err
	}
	plan.SetField(tagwire.AnnotationPath(resultKey), result)
	return nil
}

func (*conformance) Gate(
	object *tagwire.Object, proposal tagwire.Proposal, inputs *tagwire.Inputs, plan *tagwire.Plan,
) (tagwire.Verdict, error) {
	switch object.Annotations[gateKey] {
	case "allow":
		return tagwire.Verdict{Allow: true}, nil
	case "wait":
		plan.RunAgainAfter(time.Minute)
		images := joined(proposal.Images, func(image tagwire.ProposedImage) string {
			return words(image.Container, image.Path, image.Previous, image.Image)
		})
		return tagwire.Verdict{Reason: proposal.Plugin + ": " + images}, nil
	case "refuse":
		for _, proposed := range proposal.Images {
			if strings.Contains(proposed.Image, object.Annotations[argumentKey]) {
				plan.Refuse(proposed.Image, "it is listed")
			}
		}
		return tagwire.Verdict{Allow: true}, nil
	case "job":
		run, err := warmUp(object, proposal.Images[0].Image, inputs, plan)
		return tagwire.Verdict{Allow: run.State == tagwire.JobSucceeded, Reason: words(run.Name, run.State)}, err
	default:
		return tagwire.Verdict{}, tagwire.Retryable(errors.New("the gate is stuck"))
	}
}

func names(objects []*tagwire.Object, err error) (string, error) {
	return joined(objects, func(object *tagwire.Object) string { return object.Name }), err
}

func words(values ...any) string {
	return strings.TrimSuffix(fmt.Sprintln(values...), "\n")
}

func joined[T any](items []T, show func(T) string) string {
	var parts []string
	for _, item := range items {
		parts = append(parts, show(item))
	}
	return strings.Join(parts, ", ")
}
