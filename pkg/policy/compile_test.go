package policy_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-k8s/baton/pkg/policy"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestMistakesAreRefusedWithLineAndCause(t *testing.T) {
	for rule, cause := range map[string]string{
		`unhealthy contains "x" if input.chekcs.db.value < 1`:                     "input.chekcs.db.value in the health input; the fields there are checks,",
		`unhealthy contains "x" if input.checks["my-db"].valeu < 1`:               "valeu in the health input; the fields there are age,",
		`unhealthy contains name if { some name, c in input.checks; c.reslt }`:    "reslt",
		`stop contains "x" if { some c in input.clusters; not c.alive }`:          "alive",
		`unhealthy contains "x" if input.checks.db.result == "fail"`:              `never "fail"`,
		`unhealthy contains "x" if count(input.clusters) > 1`:                     "input.clusters in the health input",
		`stop contains "x" if input.checks.db.value > 1`:                          "in the placement input",
		`unhealthy contains "x" if count(data.builtin.eligible) > 1`:              "not a rule that health can read",
		`placement := data.builtin.elligible`:                                     "data.builtin.elligible is not a rule",
		`unhelthy contains "x" if input.cluster.active`:                           "nothing uses the rule unhelthy",
		`stop contains "x"; placement := []`:                                      "stop has no effect",
		`unfit contains "x" if http.send({"method": "GET", "url": "/"}).body`:     "http.send is not allowed",
		`stop contains "x" if time.now_ns() > 0`:                                  "time.now_ns is not allowed in a policy; read input.now",
		`stop contains "x" if rand.intn("a", 2) == 0`:                             "rand.intn is not allowed",
		`stop contains "x" if opa.runtime().env.HOME`:                             "opa.runtime is not allowed",
		`stop contains "x" if json.match_schema({}, {})[0]`:                       "json.match_schema is not allowed",
		`stop contains "x" if { count({}) == 0 with count as http.send }`:         "http",
		`stop contains "x" if time.weekday([input.now, "Local"]) == "Monday"`:     "may differ between clusters",
		`stop contains "x" if time.weekday([input.now, "Europe/Pari"]) == "a"`:    "unknown time zone Europe/Pari",
		`unhealthy[msg] { msg := "x" }`:                                           "policies are in Rego v1",
		`unhealthy if input.cluster.active`:                                       "must have the form: unhealthy contains",
		`unhealthy[msg] if msg := "x"`:                                            "must have the form: unhealthy contains",
		`unhealthy contains 1`:                                                    "must have the form: unhealthy contains",
		`unfit contains input.checks.db.value`:                                    "must have the form: unfit contains",
		`excluded contains "eu"`:                                                  "must have the form: excluded[",
		`excluded.eu contains true`:                                               "must have the form: excluded[",
		`placement := "eu"`:                                                       "must have the form: placement :=",
		`placement := {"eu"}`:                                                     "must have the form: placement :=",
		`placement := input.clusters`:                                             "must have the form: placement :=",
		`unhealthy contains "x" if input.checks.db.value == "1"`:                  "match error",
		`stop contains "x" if count(stop) > 0`:                                    "recursi",
		`stop contains "x" if { some a in numbers.range(1, 1000000000); a == 0 }`: "too large a value",
	} {
		t.Run(rule, func(t *testing.T) {
			wantError(t, policy.Validate("package baton\n\n"+strings.Replace(rule, "; placement", "\nplacement", 1)), "line 3: ", cause)
		})
	}
	wantError(t, policy.Validate("package main"), "line 1: the package must be baton")
	wantError(t, policy.Validate(" \n"), "empty")
	wantError(t, policy.Validate("# nothing\n"), "package")
	wantError(t, policy.Validate("package baton\n"+strings.Repeat("#", policy.MaxSource)), "the limit is 65536")
	wantError(t, policy.Validate("package baton\nplacement := json.unmarshal(`[1]`)"), "placement must hold cluster names (got number)")
	wantError(t, policy.Validate("package baton\nstop contains json.unmarshal(`1`)"), "must be a string (got number)")
}

func TestFailuresAtRunTimeAreErrors(t *testing.T) {
	for rules, cause := range map[string]string{
		`placement := ["eu", "uss"]`:                        `placement names "uss", which is not one of the group's clusters`,
		`placement := ["eu", "eu"]`:                         `names "eu" twice`,
		`placement := ["eu"] if input.self == "us"`:         "placement is undefined",
		`excluded.uss contains "x"`:                         `excluded names "uss"`,
		`stop contains "x" if 1 / input.now > 0`:            "line 2: div: divide by zero",
		`placement := [c.name] if some c in input.clusters`: "conflicting values",
	} {
		got, err := compile(t, rules).Place(t.Context(), fleet("eu active", "us"))
		if wantError(t, err, cause); got.Active != nil {
			t.Errorf("%s: got %v beside an error", rules, got)
		}
	}
}

// chain writes n rules, each made from the one before.
func chain(first, step string, n int) string {
	rules := "r0 := " + first + "\n"
	for i := 1; i <= n; i++ {
		rules += fmt.Sprintf("r%d := %s\n", i, strings.ReplaceAll(step, "PREV", fmt.Sprint("r", i-1)))
	}
	return rules + fmt.Sprintf("last := r%d\n", n)
}

func TestARunawayPolicyIsStopped(t *testing.T) {
	const wide = `concat("", ["aaaaaaaaaa" | some _ in numbers.range(1, 10000)])`
	for name, rules := range map[string]string{
		"loops":          `last := [1 | r := numbers.range(1, 999); some a in r; some b in r; some c in r; a + b + c < 0]`,
		"doubled text":   chain(`"ab"`, `concat("", [PREV, PREV])`, 60),
		"doubled format": chain(`"ab"`, `$"{PREV}{PREV}"`, 60),
		"shared parts":   chain(`json.unmarshal("1")`, `object.get({"a": [PREV, PREV]}, "a", 0)`, 60),
		"nested types":   chain(`1`, `[PREV, PREV]`, 60),
		"squares":        chain(`99999`, `PREV * PREV`, 60),
		"an exponent":    `last := json.unmarshal("1e9999") + 1`,
		"deep nesting":   "last := " + strings.Repeat("[", 30000) + strings.Repeat("]", 30000),
		"nested locals":  "last := x if {\n" + strings.Replace(chain(`1`, `{"a": PREV, "b": PREV}`, 60), "last", "x", 1) + "}",
		"replace":        "s := " + wide + "\nlast := replace(s, \"a\", s)",
		"a separator":    "s := " + wide + "\nlast := concat(s, [\"\" | some _ in numbers.range(1, 50000)])",
		"padding":        `last := sprintf(concat("", ["%999999[1]d" | some _ in numbers.range(1, 9999)]), [1])`,
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := policy.Validate("package baton\n" + rules + "\nstop contains sprintf(\"%v\", [last])")
			runtime.ReadMemStats(&after)
			if wantError(t, err, "line ", "too costly"); after.HeapSys > before.HeapSys+128<<20 {
				t.Errorf("the heap grew by %d MiB", (after.HeapSys-before.HeapSys)>>20)
			}
		})
	}
}

func TestTheLargestFleetFitsTheLimits(t *testing.T) {
	var clusters []string
	for i := range 256 {
		clusters = append(clusters, fmt.Sprint("cluster-", i, " stable"))
	}
	in := fleet(append(clusters[:255], "last active")...)
	in.Group.FailbackAfter = 1
	got, err := compile(t, `excluded[c.name] contains "x" if { some c in input.clusters; c.failures > 0 }`).Place(t.Context(), in)
	if err != nil || got.Active[0] != "cluster-0" {
		t.Errorf("got %v, %v", got.Active, err)
	}
}

func TestCancellationEndsAnEvaluation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := policy.Default().Place(ctx, fleet("eu")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestHowAFileIsSavedDoesNotMatter(t *testing.T) {
	const clean = "package baton\n\nstop contains `a\nb` if input.now > 1\n"
	want := compile(t, strings.TrimPrefix(clean, "package baton")).Digest()
	for _, source := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll("# why\n"+clean, "\n", "\r"), "# why\n" + clean + "\n\n"} {
		if p, err := policy.Compile(source); err != nil || p.Digest() != want {
			t.Errorf("%q: got %v, or another digest", source, err)
		}
	}
	if want == policy.Default().Digest() {
		t.Error("different policies have one digest")
	}
}

func TestAPolicyThatReadsTheTimeIsDetected(t *testing.T) {
	for rules, want := range map[string]bool{
		``:                                    false,
		`placement := data.builtin.eligible`:  false,
		`unfit contains "x" if input.now > 0`: false,
		`stop contains "x" if input.now > 0`:  true,
		"late if input.now > 0\nstop contains \"x\" if late":                   true,
		"import input.now as t\nstop contains \"x\" if t > 0":                  true,
		`stop contains "x" if object.get(input, lower("NOW"), 0) > 0`:          true,
		`stop contains "x" if { every c in input.clusters { c.fitFor < 60 } }`: true,
	} {
		if got := compile(t, rules).PlacementReadsTime(); got != want {
			t.Errorf("%s: got %v", rules, got)
		}
	}
}

func TestHealthCombinesBuiltInAndUserRules(t *testing.T) {
	p := compile(t, `
unhealthy contains "slow" if input.checks.latency.value > 1
unhealthy contains "never" if input.checks.silent.value < 1
stop contains "never" if not input.group.decided`)
	in := policy.HealthInput{
		Version: policy.HealthVersion,
		Group:   policy.Group{ReadyTimeout: 5},
		Checks: map[string]policy.Check{
			"apiserver": {Result: "Fail", Message: "etcd", OnFailure: "Unfit"},
			"nodes":     {Result: "Fail", Message: "none\nat all", OnFailure: "Unhealthy"},
			"silent":    {Result: "Unknown", Message: "no data", OnFailure: "Unhealthy"},
			"latency":   {Result: "Fail", OnFailure: "Ignore", Value: new(2.0)},
		},
		Workloads: []policy.Workload{{Key: "Deployment/a/late", UnreadyFor: 6}, {Key: "Deployment/a/starting", UnreadyFor: 5}},
	}
	want := policy.HealthResult{
		Unhealthy: []string{"Deployment/a/late has been unready for over 5s", "check nodes failed: none at all", "slow"},
		Unfit:     []string{"check apiserver failed: etcd", "check silent is unknown: no data"},
	}
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			got, err := p.EvaluateHealth(t.Context(), in)
			if diff := cmp.Diff(want, got); diff != "" || err != nil {
				t.Error(err, diff)
			}
		})
	}
	callers.Wait()

	got, err := compile(t, `unfit contains sprintf("%03d%0999d", [i, 0]) if some i in numbers.range(1, 100)`).EvaluateHealth(t.Context(), policy.HealthInput{Version: 1})
	if err != nil || len(got.Unfit) != 8 || len(got.Unfit[0]) != policy.MaxMessage || got.Unfit[7] != "and 93 more" {
		t.Errorf("messages are not bounded: %v, %v", got, err)
	}
	_, err = p.EvaluateHealth(t.Context(), policy.HealthInput{Version: 2})
	wantError(t, err, "version 2")
}

func TestTheRegistryNeverFallsBackToTheDefault(t *testing.T) {
	r := policy.NewRegistry()
	if p, err := r.Get(""); p != policy.Default() || err != nil {
		t.Errorf("got %v, %v for no name", p, err)
	}
	if err := r.Set("p", "package baton\nplacement := []"); err != nil {
		t.Fatal(err)
	}
	if p, err := r.Get("p"); err != nil || p == policy.Default() {
		t.Errorf("got the default, or %v", err)
	}
	wantError(t, r.Set("p", "package baton\nplacement := 1"), "line 2")
	_, err := r.Get("p")
	wantError(t, err, `FailoverPolicy "p" does not compile: line 2`)
	r.Delete("p")
	_, err = r.Get("p")
	wantError(t, err, `FailoverPolicy "p" does not exist`)
}
