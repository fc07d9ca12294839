package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// HealthVersion is the version of HealthInput.
const HealthVersion = 1

// HealthInput is what a policy sees when a cluster evaluates its own health for one group.
// policies/schema/health.json describes each field.
type HealthInput struct {
	Version   int              `json:"version"`
	Now       int64            `json:"now"`
	Cluster   Cluster          `json:"cluster"`
	Group     Group            `json:"group"`
	Checks    map[string]Check `json:"checks"`
	Workloads []Workload       `json:"workloads"`
}

// Cluster is the cluster whose health is evaluated.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Active bool              `json:"active"`
}

// Group is the group for which it is evaluated.
type Group struct {
	Name         string `json:"name"`
	ReadyTimeout int    `json:"readyTimeout"`
}

// Check is one check's result. What was not measured is absent, so that a rule
// that compares it is undefined and does not fire.
type Check struct {
	Result    string            `json:"result"`
	Message   string            `json:"message"`
	OnFailure string            `json:"onFailure"`
	Age       int               `json:"age"`
	Value     *float64          `json:"value,omitzero"`
	Values    []float64         `json:"values,omitzero"`
	Body      json.RawMessage   `json:"body,omitzero"`
	Objects   []json.RawMessage `json:"objects,omitzero"`
}

// Workload is one of the group's workloads in this cluster.
type Workload struct {
	Key        string `json:"key"`
	Running    bool   `json:"running"`
	Ready      bool   `json:"ready"`
	UnreadyFor int    `json:"unreadyFor"`
}

// HealthResult says why a cluster should lose a seat, and why it should not take one. Each list is sorted, and
// bounded in length and size.
type HealthResult struct {
	Unhealthy []string `json:"unhealthy"`
	Unfit     []string `json:"unfit"`
}

// maxMessages bounds the number of unhealthy messages, and the number of unfit ones.
const maxMessages = 8

// EvaluateHealth decides whether a cluster is healthy and fit. The result may be shared, and must not be changed.
func (p *Policy) EvaluateHealth(ctx context.Context, in HealthInput) (HealthResult, error) {
	if !p.traits.ReadsWorkloads { // The built-in rule reads only overdue workloads.
		var overdue []Workload
		for _, w := range in.Workloads {
			if w.UnreadyFor > in.Group.ReadyTimeout {
				overdue = append(overdue, w)
			}
		}
		in.Workloads = overdue
	}
	if p.traits.HasHealthRules {
		r, err := p.health.evaluate(ctx, in.Group.Name, in)
		return r.Health, err
	}
	// The cache key has only what the built-in rules read.
	key := HealthInput{Version: in.Version, Group: Group{ReadyTimeout: in.Group.ReadyTimeout}, Checks: map[string]Check{}, Workloads: in.Workloads}
	for name, c := range in.Checks {
		key.Checks[name] = Check{Result: c.Result, Message: c.Message, OnFailure: c.OnFailure}
	}
	return cached(healthCache, key, func() (HealthResult, error) { return builtin().evaluateHealth(ctx, in) })
}

func (p *compiledPolicy) evaluateHealth(ctx context.Context, in HealthInput) (HealthResult, error) {
	if in.Version != HealthVersion {
		return HealthResult{}, fmt.Errorf("the input has version %d, and this release reads version %d", in.Version, HealthVersion)
	}
	in.Workloads, in.Checks, in.Cluster.Labels = orEmpty(in.Workloads), orEmptyMap(in.Checks), orEmptyMap(in.Cluster.Labels)
	answer, err := evalInput(ctx, p.health, in)
	if err != nil {
		return HealthResult{}, err
	}
	sets, ok := answer.(*ast.Array)
	if !ok {
		return HealthResult{}, errors.New("health is undefined")
	}
	unhealthy, err := readMessages("a message in unhealthy", sets.Elem(0).Value)
	if err != nil {
		return HealthResult{}, err
	}
	unfit, err := readMessages("a message in unfit", sets.Elem(1).Value)
	if err != nil {
		return HealthResult{}, err
	}
	return HealthResult{Unhealthy: summarize(unhealthy), Unfit: summarize(unfit)}, nil
}

func checksRead(rules []*ast.Rule) []string {
	var names []string
	for _, ref := range refsIn(rules...) {
		if len(ref) > len(checksRef) && ref.HasPrefix(checksRef) {
			if name, ok := ref[len(checksRef)].Value.(ast.String); ok {
				names = append(names, string(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var checksRef = ast.MustParseRef("input.checks")

func readMessages(what string, value ast.Value) ([]string, error) {
	set, ok := value.(ast.Set)
	if !ok {
		return nil, fmt.Errorf("%w: %s must be in a set", errType, what)
	}
	var messages []string
	for _, term := range set.Slice() {
		message, ok := term.Value.(ast.String)
		if !ok {
			return nil, fmt.Errorf("%w: %s must be a string (got %s)", errType, what, ast.ValueName(term.Value))
		}
		messages = append(messages, string(message))
	}
	return messages, nil
}

func summarize(messages []string) []string {
	slices.Sort(messages)
	if len(messages) > maxMessages {
		messages = append(messages[:maxMessages-1], fmt.Sprintf("and %d more", len(messages)-maxMessages+1))
	}
	for i, message := range messages {
		messages[i] = Clip(message)
	}
	return messages
}
