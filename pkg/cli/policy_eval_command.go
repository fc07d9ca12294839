package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// evaluation is one run of policy eval.
type evaluation struct {
	cmd    *cobra.Command
	input  string
	move   int64
	now    time.Time
	output string
}

func policyEvalCommand() *cobra.Command {
	e := &evaluation{}
	e.cmd = &cobra.Command{
		Use:   "eval [POLICY] --input FILE",
		Short: "Show what a policy makes of an input, or replay a recorded move",
		Long: `Show what a policy makes of an input, or replay a recorded move.

POLICY is a .rego file or a FailoverPolicy in YAML. Default: the built-in policy.
The input, in JSON or YAML, is a placement input (it has clusters), a health
input (it has checks or workloads), or a saved FailoverGroup.`,
		Example: `  kubectl baton policy eval policy.rego --input input.yaml
  kubectl get failovergroup payments -o yaml | kubectl baton policy eval policy.rego --input -`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return e.run(args) },
	}
	flags := e.cmd.Flags()
	flags.StringVarP(&e.input, "input", "i", "", "the input's file, or - for standard input")
	flags.Int64Var(&e.move, "move", 0, "the number of the group's move to replay (default: the latest)")
	flags.TimeVar(&e.now, "now", time.Time{}, []string{time.RFC3339}, "the time, such as 2026-01-05T06:00:00+01:00 (default: the input's, or else the present)")
	flags.StringVarP(&e.output, "output", "o", "text", "text or json")
	return e.cmd
}

func (e *evaluation) run(args []string) error {
	if e.input == "" {
		return errors.New("give an input with --input FILE")
	}
	if e.output != "text" && e.output != "json" {
		return fmt.Errorf("--output is text or json, not %q", e.output)
	}
	p := policy.Default()
	if len(args) > 0 {
		files, err := readRego(e.cmd, args[0])
		if err != nil {
			return err
		}
		if len(files) != 1 {
			return fmt.Errorf("%s must be a .rego file or hold one object with \"kind: FailoverPolicy\", and holds %d", args[0], len(files))
		}
		workers := policy.NewWorkers(0)
		defer workers.Close()
		if p, err = workers.Compile(e.cmd.Context(), files[0].Source); err != nil {
			return fmt.Errorf("%s: %w", files[0].Name, err)
		}
		// The input may reach only one of the policy's entry points, and admission would try both.
		if err := workers.Validate(e.cmd.Context(), files[0].Source); err != nil {
			return fmt.Errorf("%s: %w", files[0].Name, err)
		}
	}
	documents, err := readDocuments(e.cmd, e.input)
	if err != nil {
		return err
	}
	if len(documents) != 1 {
		return fmt.Errorf("%s must hold one input, and holds %d", e.input, len(documents))
	}
	var fields struct{ Clusters, Cluster, Checks, Workloads json.RawMessage }
	input := documents[0]
	if err := json.Unmarshal(input.json, &fields); err != nil {
		return err
	}
	switch {
	case input.kind == "FailoverGroup":
		return e.replay(p, input.json)
	case e.move != 0:
		return errors.New("--move needs a saved FailoverGroup as the input")
	case fields.Clusters != nil:
		return e.evalPlacement(p, input.json)
	case fields.Checks != nil, fields.Workloads != nil, fields.Cluster != nil:
		return e.evalHealth(p, input.json)
	}
	return fmt.Errorf("%s is not a FailoverGroup, and has neither clusters nor checks nor workloads", e.input)
}

func (e *evaluation) replay(p *policy.Policy, text []byte) error {
	var group v1alpha1.FailoverGroup
	if err := json.Unmarshal(text, &group); err != nil {
		return fmt.Errorf("%s: %w", e.input, err)
	}
	if group.Spec.Policy != "" && p == policy.Default() {
		return fmt.Errorf("the group uses the FailoverPolicy %s; give its file", group.Spec.Policy)
	}
	history := group.Status.History
	i := slices.IndexFunc(history, func(m v1alpha1.Move) bool { return e.move == 0 || m.Number == e.move })
	switch {
	case len(history) == 0:
		return errors.New("the group's status records no move")
	case i < 0:
		return fmt.Errorf("the group's status records moves %d to %d, and no move %d", history[len(history)-1].Number, history[0].Number, e.move)
	case history[i].Input == "":
		return fmt.Errorf("this copy of the group has no input for move %d; try the one in %s, which made it", history[i].Number, history[i].To)
	}
	if e.output == "text" {
		fmt.Fprintf(e.cmd.OutOrStdout(), "Move %d, %s\n", history[i].Number, describeMove(history[i]))
	}
	return e.evalPlacement(p, []byte(history[i].Input))
}

// decodeInput refuses unknown fields, as a misspelt one would read as false or 0. now points at the input's
// time field, which defaults to the present and is overridden by --now.
func decodeInput[T any](e *evaluation, text []byte, into *T, now *int64) error {
	*now = time.Now().UnixNano()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%s: %s", e.input, strings.TrimPrefix(err.Error(), "json: "))
	}
	if !e.now.IsZero() {
		*now = e.now.UnixNano()
	}
	return nil
}

func (e *evaluation) evalPlacement(p *policy.Policy, text []byte) error {
	in := placement.Input{Version: placement.Version, Group: placement.Group{MaxActive: 1}}
	if err := decodeInput(e, text, &in, &in.Now); err != nil {
		return err
	}
	for i, c := range in.Clusters {
		if c.Name == "" || slices.ContainsFunc(in.Clusters[:i], func(other placement.Cluster) bool { return other.Name == c.Name }) {
			return fmt.Errorf("%s: cluster number %d needs a name of its own", e.input, i+1)
		}
	}
	result, err := p.Place(e.cmd.Context(), in)
	if err != nil {
		return err
	}
	out := e.cmd.OutOrStdout()
	if e.output == "json" {
		return json.NewEncoder(out).Encode(result)
	}
	fmt.Fprintf(out, "Active: %s\n\n", cmp.Or(strings.Join(result.Active, ", "), "none"))
	table := newTable(out)
	fmt.Fprintln(table, "RANK\tCLUSTER\tREASON")
	for i, rank := range result.Ranking {
		fmt.Fprintf(table, "%s\t%s\t%s\n", rankText(rank.Eligible, i+1), policy.Clip(rank.Cluster), rank.Reason)
	}
	return table.Flush()
}

func (e *evaluation) evalHealth(p *policy.Policy, text []byte) error {
	in := policy.HealthInput{Version: policy.HealthVersion, Group: policy.Group{ReadyTimeout: 300}}
	if err := decodeInput(e, text, &in, &in.Now); err != nil {
		return err
	}
	for name, check := range in.Checks {
		defaultEffect := v1alpha1.EffectUnhealthy
		if name == "apiserver" {
			defaultEffect = v1alpha1.EffectUnfit
		}
		check.OnFailure = cmp.Or(check.OnFailure, string(defaultEffect))
		if !slices.Contains([]string{"Pass", "Fail", "Unknown"}, check.Result) {
			return fmt.Errorf("%s: the result of check %s must be Pass, Fail or Unknown, not %q", e.input, name, check.Result)
		}
		if !slices.Contains([]string{"Unhealthy", "Unfit", "Ignore"}, check.OnFailure) {
			return fmt.Errorf("%s: onFailure of check %s must be Unhealthy, Unfit or Ignore, not %q", e.input, name, check.OnFailure)
		}
		in.Checks[name] = check
	}
	judgement, err := p.EvaluateHealth(e.cmd.Context(), in)
	if err != nil {
		return err
	}
	if e.output == "json" {
		return json.NewEncoder(e.cmd.OutOrStdout()).Encode(policy.HealthResult{
			Unhealthy: append([]string{}, judgement.Unhealthy...), Unfit: append([]string{}, judgement.Unfit...),
		})
	}
	if len(judgement.Unhealthy)+len(judgement.Unfit) == 0 {
		fmt.Fprintln(e.cmd.OutOrStdout(), "Healthy and fit")
	}
	writeHealthResult(e.cmd.OutOrStdout(), "", judgement)
	return nil
}
