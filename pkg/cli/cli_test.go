package cli_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/test/controlplane"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	policy.ServeIfWorker()
	// The parallel tests mostly wait, for a timeout or for their turn, so the number of cores must not limit them.
	_ = flag.Set("test.parallel", "64") // The flag exists.
	os.Exit(controlplane.Run(withKubectl{m}, &plane, controlplane.Options{}))
}

// withKubectl gives install the control plane's kubectl, and keeps that out of the user's home. A parallel test may not set these itself.
type withKubectl struct{ *testing.M }

func (m withKubectl) Run() int {
	path := filepath.Dir(plane.Tools.Kubectl) + string(filepath.ListSeparator) + os.Getenv("PATH")
	if err := errors.Join(os.Setenv("PATH", path), os.Setenv("KUBECACHEDIR", filepath.Join(plane.Dir, "kubectl")), os.Setenv("KUBERC", "off")); err != nil {
		panic(err)
	}
	return m.M.Run()
}

// The shared control plane has one list of orders, and one Fleet with its leader's Lease.
var ordersInUse, leaderInUse sync.Mutex

// takeTurns runs a test in parallel with all but those that need the same part of the shared control plane.
func takeTurns(t *testing.T, part *sync.Mutex) {
	t.Parallel()
	part.Lock()
	t.Cleanup(part.Unlock)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns what a command line prints, with "Error: " and its error if it fails.
func run(t *testing.T, stdin, line string) string {
	var out bytes.Buffer
	root := cli.New(genericclioptions.NewConfigFlags(false))
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	cli.Execute(t.Context(), root)
	return out.String()
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func wantPart(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("got %q, want %q in it", got, part)
	}
}

const (
	placed = `Active: us

RANK  CLUSTER  REASON
1     us       fit, and number 2 in order of preference
2     eu       stays active only while no other cluster is fit: no node is Ready
none  ap       not heard from
`
	judged = "Unhealthy: under 95% of requests succeed\nUnfit: check apiserver failed: no answer\n"
)

func TestPolicyEval(t *testing.T) {
	const eval = "policy eval testdata/policy.yaml -i "
	wantOutput(t, run(t, "", eval+"testdata/placement.json"), placed)
	wantOutput(t, run(t, "", eval+"testdata/health.yaml"), judged)
	wantOutput(t, run(t, "checks: {}", "policy eval -i - -o json"), `{"unhealthy":[],"unfit":[]}`+"\n")
	wantPart(t, run(t, "", eval+"testdata/placement.json --now 2026-01-04T12:00:00Z"), "Active: none")

	windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(read(t, "testdata/health.yaml"), "\n", "\r\n"))
	must(t, err)
	wantOutput(t, run(t, windows, eval+"-"), judged)

	for input, cause := range map[string]string{
		"":                                   "must hold one input, and holds 0",
		"checks: {}\n---\nchecks: {}":        "holds 2",
		"checks:\n\ta: {result: Pass}":       "Line 2 is indented with a tab",
		"// a\n{\n\"checks\": {}\n}":         "Line 1 is a // comment",
		"hello":                              "does not hold a YAML or JSON object",
		"group: {}":                          "has neither clusters nor checks",
		"clusters: [{name: eu, alive: yes}]": `unknown field "alive"`,
		"clusters: [{name: eu}, {name: eu}]": "number 2 needs a name of its own",
		"version: 2\nclusters: []":           "has version 2",
		"checks: {a: {result: failed}}":      "must be Pass, Fail or Unknown",
		strings.Repeat(" ", 9<<20):           "larger than 8 MiB",
	} {
		wantPart(t, run(t, input, eval+"-"), cause)
	}
}

func TestPolicyTest(t *testing.T) {
	if got := run(t, "", "policy test ../../policies/examples"); strings.Contains(got, "Error") || !strings.Contains(got, "test_summer_time_counts") {
		t.Error(got)
	}
	source := read(t, "testdata/policy.yaml")
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"policy.yaml": source,
		"huge.rego":   "package baton\n" + `stop contains concat(sprintf("%999999d", [0]), ["" | some _ in numbers.range(1, 9999)])`,
		"typo.yaml":   strings.Replace(source, ".value", ".valeu", 1),
		"case.yaml":   strings.Replace(source, "FailoverPolicy", "failoverpolicy", 1),
		"net.rego":    "package baton_test\ntest_a if http.send({})",
		"twice.rego":  "package baton_test\ntest_a if true\ntest_a if false",
		"other.rego":  "package batn\nallow := true",
		"tests.rego": `package baton_test
test_low if count(data.baton.unhealthy) == 1 with input.checks["success-rate"].value as 0.5
test_wrong if count(data.baton.unhealthy) == 1 with input.checks["success-rate"].value as 1`,
	} {
		must(t, os.WriteFile(name, []byte(text), 0o600))
	}
	wantOutput(t, run(t, "", "policy test policy.yaml tests.rego"), `ok    policy.yaml (spec.rego of errors) is valid
ok    tests.rego:2: test_low
FAIL  tests.rego:3: test_wrong: it does not hold
Error: 1 failed
`)
	for files, cause := range map[string]string{
		"typo.yaml":                        "line 3: undefined ref",
		"policy.yaml net.rego":             "net.rego:2: http.send is not allowed",
		"policy.yaml twice.rego":           "another test is named test_a",
		"other.rego":                       "neither in package baton nor has a rule named test_*",
		"policy.yaml typo.yaml tests.rego": "cannot tell which policy tests.rego tests",
		"huge.rego":                        "the limit of 192 MiB of memory",
		"case.yaml":                        "must be spelt FailoverPolicy",
		"absent.rego":                      "no such file",
		t.TempDir():                        "holds no Rego",
	} {
		got := run(t, "", "policy test "+files)
		wantPart(t, got, cause)
		wantPart(t, got, "Error: ")
	}
	wantPart(t, run(t, "checks: {}", "policy eval huge.rego -i -"), "huge.rego: the policy is too costly")
	wantPart(t, run(t, "", "policy tset"), "Error: unknown command")
}

func TestExplainAndReplayAStoredGroup(t *testing.T) {
	takeTurns(t, &leaderInUse)
	explain := "explain payments --kubeconfig " + plane.Kubeconfig
	wantPart(t, run(t, "", explain), `"payments" not found`)
	group := &v1alpha1.FailoverGroup{ObjectMeta: metav1.ObjectMeta{Name: "payments"}, Spec: v1alpha1.FailoverGroupSpec{Namespaces: []string{"a"}, Policy: "errors"}}
	must(t, plane.Client.Create(t.Context(), group))
	renewLeaderLease(t)
	wantPart(t, run(t, "", explain), "has no status yet")

	at := metav1.NewTime(time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC))
	group.Status = v1alpha1.FailoverGroupStatus{
		ObservedGeneration: 1, Phase: "Active", Active: []string{"us"}, Since: &at, Reason: "eu was unhealthy",
		Clusters: []v1alpha1.ClusterStatus{
			{Name: "us", Phase: "Active", Rank: 1, Reason: "active and healthy", Checks: []v1alpha1.CheckStatus{{Name: "apiserver", Result: "Pass", Message: "ready"}}},
			{Name: "eu", Phase: "Standby", Reason: "not heard from", Unhealthy: []string{"no node\x1bis Ready"}},
		},
		History: []v1alpha1.Move{
			{Number: 2, At: at, From: "eu", To: "us", Cause: "Unhealthy", Message: "no node is Ready", Input: read(t, filepath.Join("testdata", "placement.json"))},
			{Number: 1, At: at, To: "eu", Cause: "First", Message: "preferred"},
		},
	}
	must(t, plane.Client.Status().Update(t.Context(), group))
	wantOutput(t, run(t, "", explain), `Group:   payments
Policy:  errors
Active:  us
Since:   2026-01-05T12:00:00Z
Why:     eu was unhealthy

us (Active), rank 1: active and healthy
  apiserver  Pass  ready

eu (Standby), rank none: not heard from
  Unhealthy: no node is Ready

Moves
  2  2026-01-05T12:00:00Z, eu to us (Unhealthy): no node is Ready
  1  2026-01-05T12:00:00Z, nowhere to eu (First): preferred
`)

	must(t, plane.Client.Get(t.Context(), client.ObjectKeyFromObject(group), group))
	group.Kind = "FailoverGroup"
	saved, err := yaml.Marshal(group)
	must(t, err)
	const replay = "policy eval testdata/policy.yaml -i - "
	wantOutput(t, run(t, string(saved), replay), "Move 2, 2026-01-05T12:00:00Z, eu to us (Unhealthy): no node is Ready\n"+placed)
	wantPart(t, run(t, string(saved), replay+"--move 1"), "has no input for move 1")
	wantPart(t, run(t, string(saved), replay+"--move 3"), "records moves 1 to 2")
	wantPart(t, run(t, string(saved), "policy eval -i -"), "uses the FailoverPolicy errors; give its file")
}
