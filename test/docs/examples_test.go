package docs

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/cli"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

func TestExamples(t *testing.T) {
	plane := startPlane(t)
	for _, p := range readPages(t) {
		t.Run(p.name, func(t *testing.T) {
			r := reader{t: t, plane: plane}
			if err := r.try(p); err != nil {
				t.Error(err)
			}
		})
	}
	t.Run("a broken one fails", func(t *testing.T) {
		const policyHead = "apiVersion: baton.dev/v1alpha1\nkind: FailoverPolicy\nmetadata: {name: a}\n"
		for _, c := range []struct{ language, text, cause string }{
			{"yaml", policyHead + "spec: {rego: package baton, reg: a}", ".spec.reg: field not declared"},
			{"yaml", policyHead + "spec: {rego: package baton}\n---\nttl: 1ms", "ttl"},
			{"yaml", policyHead + `spec: {rego: "package baton\nstop contains input.nwo"}`, "undefined ref"},
			{"yaml", "apiVersion: example.com/v1\nkind: Stranger\nmetadata: {name: a}", "no matches for"},
			{"yaml", "checks: [{name: a, nodes: {minRedy: 1}}]", "minRedy"},
			{"yaml", "colour: red", "colour"},
			{"yaml", "- a", "a mapping"},
			{"yaml", "ttl: 10s\nttl: 20s", "already set"},
			{"yaml", "metadata: {labels: {baton.dev/group: two words}}", "two words"},
			{"yaml", "version: 1\nidentityDir: a\nfleetFile: b", "stateFile is missing"},
			{"yml", "ttl: 10s", "language"},
			{"", policyHead, "language"},
			{"json", "{", "JSON"},
			{"rego", "package baton\nstop contains http.send({})", "http.send is not allowed"},
			{"rego", "package baton_test\ntest_a if 1 == 2", "test_a"},
			{"rego", "package batn\na := 1", "no test"},
			{"sh", "kubectl apply -f - <<'END'\n" + policyHead + "spec: {}\nEND", "spec.rego"},
			{"sh", "cat <<EOF\nttl: 10s", "does not end"},
			{"console", "$ echo 'clusters: [{title: eu}]' | kubectl baton policy eval --input -", "title"},
			{"inline", "{action: Switch, group: payments}", "cluster"},
		} {
			markdown := "```" + c.language + "\n" + c.text + "\n```"
			if c.language == "inline" {
				markdown = "`" + c.text + "`"
			}
			r := reader{t: t, plane: plane}
			if err := r.try(parse("new.md", []byte(markdown))); err == nil || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("%s\nwant an error about %q, got %v", markdown, c.cause, err)
			}
		}
	})
}

func startPlane(t *testing.T) *controlplane.ControlPlane {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{RBAC: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(plane.Stop)
	crd, err := os.ReadFile("testdata/argocd.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := plane.ApplyYAML(t.Context(), string(crd)); err != nil {
		t.Fatal(err)
	}
	err = host.Wait(t.Context(), "Argo CD's kind to be served", func(ctx context.Context) error {
		return plane.Client.List(ctx, &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "argoproj.io/v1alpha1", Kind: "ApplicationList"}})
	})
	if err != nil {
		t.Fatal(err)
	}
	return plane
}

// reader tries one page's examples, from top to bottom.
type reader struct {
	t     *testing.T
	plane *controlplane.ControlPlane
	// policy is the page's latest, which is what its Rego tests run against.
	policy string
}

func (r *reader) try(p page) error {
	var faults []error
	for _, b := range p.blocks {
		if err := r.block(b); err != nil {
			faults = append(faults, fmt.Errorf("%s:%d: %w", p.name, b.line, err))
		}
	}
	return errors.Join(faults...)
}

var (
	looksLikeExample = regexp.MustCompile(`(?m)^\s*((apiVersion|kind|metadata|spec|checks):|package baton)`)
	hereDocument     = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"\\]?(\w+)`)
	evalInput        = regexp.MustCompile(`echo '(.*)' \| kubectl baton policy eval`)
)

func (r *reader) block(b block) error {
	switch b.language {
	case "yaml":
		return r.yaml(b.text)
	case "rego":
		return r.rego(b.text)
	case "sh", "console":
		return r.shell(b.text)
	case "json":
		return json.Unmarshal([]byte(b.text), new(json.RawMessage))
	case "inline":
		if strings.HasPrefix(b.text, "{action:") {
			return r.yaml(b.text)
		}
		return nil
	case "", "text":
		if !looksLikeExample.MatchString(b.text) {
			return nil
		}
	}
	return errors.New("give this block a language that is tested: yaml, rego, json, sh or console")
}

func (r *reader) shell(script string) error {
	var faults []error
	for lines := strings.Split(script, "\n"); len(lines) > 0; lines = lines[1:] {
		if input := evalInput.FindStringSubmatch(lines[0]); input != nil {
			faults = append(faults, r.eval(input[1]))
		}
		start := hereDocument.FindStringSubmatch(lines[0])
		if start == nil {
			continue
		}
		end := slices.Index(lines, start[1])
		if end < 0 {
			return fmt.Errorf("the here-document %s does not end", start[1])
		}
		if body := strings.Join(lines[1:end], "\n"); strings.Contains(lines[0], ".rego") {
			faults = append(faults, r.rego(body))
		} else {
			faults = append(faults, r.yaml(body))
		}
		lines = lines[end:]
	}
	return errors.Join(faults...)
}

func (r *reader) eval(input string) error {
	root := cli.New(genericclioptions.NewConfigFlags(false))
	root.SetArgs([]string{"policy", "eval", "--input", "-"})
	root.SetIn(strings.NewReader(input))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	r.t.Log("tried an input to policy eval")
	return root.ExecuteContext(r.t.Context())
}

func (r *reader) rego(source string) error {
	r.t.Log("tried Rego")
	file := policy.File{Name: "example.rego", Source: source}
	if isPolicy, err := policy.IsPolicy(file); err != nil {
		return err
	} else if isPolicy {
		r.policy = source
		return policy.Validate(source)
	}
	results, err := policy.Test(r.t.Context(), cmp.Or(r.policy, "package baton"), []policy.File{file})
	if err == nil && len(results) == 0 {
		return errors.New("it is not in package baton, and has no test")
	}
	for _, result := range results {
		if result.Failure != nil {
			return fmt.Errorf("%s: %w", result.Name, result.Failure)
		}
	}
	return err
}

func (r *reader) yaml(text string) error {
	for stream := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := stream.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = r.place(document)
		}
		if err != nil {
			return err
		}
	}
}

// The objects that fragments are put into.
const (
	group      = `{apiVersion: baton.dev/v1alpha1, kind: FailoverGroup, metadata: {name: example}, spec: {namespaces: [billing]}}`
	order      = `{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: example}, spec: {}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: example}, spec: {
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}`
)

// place finds what a document is, or is a part of. What fits nothing else must fit a group's spec.
func (r *reader) place(document []byte) error {
	var fields map[string]any
	if err := yaml.UnmarshalStrict(document, &fields); err != nil {
		return fmt.Errorf("it must be a mapping in valid YAML: %w", err)
	}
	switch {
	case fields["kind"] != nil:
		return r.apply("{}", fields)
	case fields["version"] != nil:
		return r.witness(document)
	case fields["metadata"] != nil:
		return r.apply(deployment, fields)
	case fields["spec"] != nil:
		return r.apply(group, fields)
	case fields["action"] != nil:
		return r.apply(order, map[string]any{"spec": fields})
	}
	return r.apply(group, map[string]any{"spec": fields})
}

func (r *reader) witness(config []byte) error {
	r.t.Log("tried a witness's config")
	file := filepath.Join(r.t.TempDir(), "witness.yaml")
	if err := os.WriteFile(file, config, 0o600); err != nil {
		return err
	}
	_, err := fleet.ReadWitness(file)
	return err
}

// apply lays fields over those of home and of its metadata and spec, and dry-runs the result.
func (r *reader) apply(home string, fields map[string]any) error {
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(home), &o.Object); err != nil {
		return err
	}
	for key, value := range fields {
		below, _ := o.Object[key].(map[string]any)
		if above, ok := value.(map[string]any); ok && below != nil {
			maps.Copy(below, above)
		} else {
			o.Object[key] = value
		}
	}
	r.t.Log("tried", o.GetKind(), o.GetName())
	body, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	// As with kubectl, this is ignored for a kind that has no namespace.
	o.SetNamespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
	err = r.plane.Client.Create(r.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetNamespace()}})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	err = r.plane.Client.Patch(r.t.Context(), o, client.RawPatch(types.ApplyPatchType, body),
		client.DryRunAll, client.FieldOwner("docs"), client.FieldValidation(metav1.FieldValidationStrict))
	if err != nil || o.GetKind() != "FailoverPolicy" {
		return err
	}
	if r.policy, _, err = unstructured.NestedString(o.Object, "spec", "rego"); err != nil {
		return err
	}
	return policy.Validate(r.policy)
}
