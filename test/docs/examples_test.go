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

func TestMain(m *testing.M) {
	policy.ServeIfWorker()
	m.Run()
}

func TestExamples(t *testing.T) {
	plane, workers := startPlane(t), policy.NewWorkers(0)
	defer workers.Close()
	for _, p := range readPages(t) {
		t.Run(p.name, func(t *testing.T) {
			checker := pageChecker{t: t, plane: plane, workers: workers}
			if err := checker.check(p); err != nil {
				t.Error(err)
			}
		})
	}
	t.Run("a broken example fails", func(t *testing.T) {
		const policyHead = "apiVersion: baton.dev/v1alpha1\nkind: FailoverPolicy\nmetadata: {name: a}\n"
		for _, c := range []struct{ language, text, cause string }{
			{"yaml", policyHead + "spec: {rego: package baton, reg: a}", ".spec.reg: field not declared"},
			{"yaml", policyHead + "spec: {rego: package baton}\n---\nttl: 1ms", "ttl"},
			{"yaml", policyHead + `spec: {rego: "package baton\nstop contains input.nwo"}`, "undefined ref"},
			{"yaml", "apiVersion: example.com/v1\nkind: Unknown\nmetadata: {name: a}", "no matches for"},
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
			checker := pageChecker{t: t, plane: plane, workers: workers}
			if err := checker.check(parse("new.md", []byte(markdown))); err == nil || !strings.Contains(err.Error(), c.cause) {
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
	crd, err := os.ReadFile("testdata/flux.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := plane.ApplyYAML(t.Context(), string(crd)); err != nil {
		t.Fatal(err)
	}
	err = host.Wait(t.Context(), "Flux's kind to be served", func(ctx context.Context) error {
		return plane.Client.List(ctx, &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "kustomize.toolkit.fluxcd.io/v1", Kind: "KustomizationList"}})
	})
	if err != nil {
		t.Fatal(err)
	}
	return plane
}

// pageChecker checks one page's examples, from top to bottom.
type pageChecker struct {
	t       *testing.T
	plane   *controlplane.ControlPlane
	workers *policy.Workers
	// policy is the source of the page's latest policy, against which the Rego tests after it run.
	policy string
}

func (c *pageChecker) check(p page) error {
	var faults []error
	for _, b := range p.blocks {
		if err := c.checkBlock(b); err != nil {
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

func (c *pageChecker) checkBlock(b block) error {
	switch b.language {
	case "yaml":
		return c.checkYAML(b.text)
	case "rego":
		return c.checkRego(b.text)
	case "sh", "console":
		return c.checkShell(b.text)
	case "json":
		return json.Unmarshal([]byte(b.text), new(json.RawMessage))
	case "inline":
		if strings.HasPrefix(b.text, "{action:") {
			return c.checkYAML(b.text)
		}
		return nil
	case "", "text":
		if !looksLikeExample.MatchString(b.text) {
			return nil
		}
	}
	return errors.New("give this block a language that is tested: yaml, rego, json, sh or console")
}

func (c *pageChecker) checkShell(script string) error {
	var faults []error
	for lines := strings.Split(script, "\n"); len(lines) > 0; lines = lines[1:] {
		if input := evalInput.FindStringSubmatch(lines[0]); input != nil {
			faults = append(faults, c.checkEvalInput(input[1]))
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
			faults = append(faults, c.checkRego(body))
		} else {
			faults = append(faults, c.checkYAML(body))
		}
		lines = lines[end:]
	}
	return errors.Join(faults...)
}

func (c *pageChecker) checkEvalInput(input string) error {
	root := cli.New(genericclioptions.NewConfigFlags(false))
	root.SetArgs([]string{"policy", "eval", "--input", "-"})
	root.SetIn(strings.NewReader(input))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	c.t.Log("tried an input to policy eval")
	return root.ExecuteContext(c.t.Context())
}

func (c *pageChecker) checkRego(source string) error {
	c.t.Log("tried Rego")
	file := policy.File{Name: "example.rego", Source: source}
	if isPolicy, err := c.workers.IsPolicy(c.t.Context(), file); err != nil {
		return err
	} else if isPolicy {
		c.policy = source
		return c.workers.Validate(c.t.Context(), source)
	}
	results, err := c.workers.Test(c.t.Context(), cmp.Or(c.policy, "package baton"), []policy.File{file})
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

func (c *pageChecker) checkYAML(text string) error {
	for stream := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := stream.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = c.checkDocument(document)
		}
		if err != nil {
			return err
		}
	}
}

// A YAML fragment is merged into one of these objects, so that the API server can validate it.
const (
	group      = `{apiVersion: baton.dev/v1alpha1, kind: FailoverGroup, metadata: {name: example}, spec: {namespaces: [billing]}}`
	order      = `{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: example}, spec: {}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: example}, spec: {
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}`
)

// checkDocument tells from a YAML document's fields which object it is a part of. The default is a group's spec.
func (c *pageChecker) checkDocument(document []byte) error {
	var fields map[string]any
	if err := yaml.UnmarshalStrict(document, &fields); err != nil {
		return fmt.Errorf("it must be a mapping in valid YAML: %w", err)
	}
	switch {
	case fields["kind"] != nil:
		return c.dryRun("{}", fields)
	case fields["version"] != nil:
		return c.checkWitnessConfig(document)
	case fields["metadata"] != nil:
		return c.dryRun(deployment, fields)
	case fields["spec"] != nil:
		return c.dryRun(group, fields)
	case fields["action"] != nil:
		return c.dryRun(order, map[string]any{"spec": fields})
	}
	return c.dryRun(group, map[string]any{"spec": fields})
}

func (c *pageChecker) checkWitnessConfig(config []byte) error {
	c.t.Log("tried a witness's config")
	file := filepath.Join(c.t.TempDir(), "witness.yaml")
	if err := os.WriteFile(file, config, 0o600); err != nil {
		return err
	}
	_, err := fleet.ReadWitness(file)
	return err
}

// dryRun merges fields into the object base, two levels deep, and applies the result as a dry run.
func (c *pageChecker) dryRun(base string, fields map[string]any) error {
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(base), &o.Object); err != nil {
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
	if spec, ok := o.Object["spec"].(map[string]any); ok && o.GetKind() == "FailoverOrder" {
		spec["orderedBy"] = "admin" // No webhook runs here to fill it in.
	}
	c.t.Log("tried", o.GetKind(), o.GetName())
	body, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	// As with kubectl, the namespace is ignored for a kind that has no namespace.
	o.SetNamespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
	err = c.plane.Client.Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetNamespace()}})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	err = c.plane.Client.Patch(c.t.Context(), o, client.RawPatch(types.ApplyPatchType, body),
		client.DryRunAll, client.FieldOwner("docs"), client.FieldValidation(metav1.FieldValidationStrict))
	if err != nil || o.GetKind() != "FailoverPolicy" {
		return err
	}
	if c.policy, _, err = unstructured.NestedString(o.Object, "spec", "rego"); err != nil {
		return err
	}
	return c.workers.Validate(c.t.Context(), c.policy)
}
