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

// HealthInput is what a policy sees when a cluster judges itself for one group.
// policies/schema/health.json describes each field.
type HealthInput struct {
	Version   int              `json:"version"`
	Now       int64            `json:"now"`
	Cluster   Cluster          `json:"cluster"`
	Group     Group            `json:"group"`
	Checks    map[string]Check `json:"checks"`
	Workloads []Workload       `json:"workloads"`
}

// Cluster is the cluster that judges itself.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Active bool              `json:"active"`
}

// Group is the group that it is judged for.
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

// Judgement says why a cluster should lose a seat, and why it should not take
// one. Each list is sorted, and bounded in length and size.
type Judgement struct {
	Unhealthy []string `json:"unhealthy"`
	Unfit     []string `json:"unfit"`
}

// maxMessages bounds each list of a Judgement.
const maxMessages = 8

// Judge says whether a cluster is healthy and fit. The judgement must not be changed.
func (p *Policy) Judge(ctx context.Context, in HealthInput) (Judgement, error) {
	if !mayRead(p.health.rules, "workloads") { // The built-in rule names only those that are overdue.
		var overdue []Workload
		for _, w := range in.Workloads {
			if w.UnreadyFor > in.Group.ReadyTimeout {
				overdue = append(overdue, w)
			}
		}
		in.Workloads = overdue
	}
	if len(p.health.rules) > 0 {
		return p.judge(ctx, in)
	}
	view := HealthInput{Version: in.Version, Group: Group{ReadyTimeout: in.Group.ReadyTimeout}, Checks: map[string]Check{}, Workloads: in.Workloads}
	for name, c := range in.Checks {
		view.Checks[name] = Check{Result: c.Result, Message: c.Message, OnFailure: c.OnFailure}
	}
	return p.judgements.get(view, func() (Judgement, error) { return p.judge(ctx, in) })
}

func (p *Policy) judge(ctx context.Context, in HealthInput) (Judgement, error) {
	if in.Version != HealthVersion {
		return Judgement{}, fmt.Errorf("the input has version %d, and this release reads version %d", in.Version, HealthVersion)
	}
	in.Workloads = orEmpty(in.Workloads)
	if in.Checks == nil {
		in.Checks = map[string]Check{}
	}
	if in.Cluster.Labels == nil {
		in.Cluster.Labels = map[string]string{}
	}
	input, err := inputTerm(in)
	if err != nil {
		return Judgement{}, err
	}
	answer, err := p.health.eval(ctx, input, len(in.Workloads)/workloadsPerShare)
	if err != nil {
		return Judgement{}, err
	}
	sets, ok := answer.(*ast.Array)
	if !ok {
		return Judgement{}, errors.New("health is undefined")
	}
	unhealthy, err := readMessages("a message in unhealthy", sets.Elem(0).Value)
	if err != nil {
		return Judgement{}, err
	}
	unfit, err := readMessages("a message in unfit", sets.Elem(1).Value)
	if err != nil {
		return Judgement{}, err
	}
	return Judgement{Unhealthy: abridge(unhealthy), Unfit: abridge(unfit)}, nil
}

// ChecksRead returns the checks that the policy reads by name.
func (p *Policy) ChecksRead() []string {
	var names []string
	for _, rule := range p.health.rules {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			if len(ref) > len(checksRef) && ref.HasPrefix(checksRef) {
				if name, ok := ref[len(checksRef)].Value.(ast.String); ok {
					names = append(names, string(name))
				}
			}
			return false
		})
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

func abridge(messages []string) []string {
	slices.Sort(messages)
	if len(messages) > maxMessages {
		messages = append(messages[:maxMessages-1], fmt.Sprintf("and %d more", len(messages)-maxMessages+1))
	}
	for i, message := range messages {
		messages[i] = Clip(message)
	}
	return messages
}
