package policy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-k8s/baton/pkg/policy"
)

// workers is shared by the tests. Its processes end with this one.
var workers = policy.NewWorkers(0)

func TestMain(m *testing.M) {
	policy.ServeIfWorker()
	m.Run()
}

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
		`unhealthy contains "x" if input.chekcs.db.value < 1`:                  "input.chekcs.db.value in the health input; the fields there are checks,",
		`unhealthy contains "x" if input.checks["my-db"].valeu < 1`:            "valeu in the health input; the fields there are age,",
		`unhealthy contains name if { some name, c in input.checks; c.reslt }`: "reslt",
		`stop contains "x" if { some c in input.clusters; not c.alive }`:       "alive",
		`unhealthy contains "x" if input.checks.db.result == "fail"`:           `never "fail"`,
		`unhealthy contains "x" if count(input.clusters) > 1`:                  "input.clusters in the health input",
		`stop contains "x" if input.checks.db.value > 1`:                       "in the placement input",
		`unhealthy contains "x" if count(data.builtin.eligible) > 1`:           "not a rule that health can read",
		`placement := data.builtin.elligible`:                                  "data.builtin.elligible is not a rule",
		`unhelthy contains "x" if input.cluster.active`:                        "nothing uses the rule unhelthy",
		`stop contains "x"; placement := []`:                                   "stop has no effect",
		`unfit contains "x" if http.send({"method": "GET", "url": "/"}).body`:  "http.send is not allowed",
		`stop contains "x" if time.now_ns() > 0`:                               "time.now_ns is not allowed in a policy; read input.now",
		`stop contains "x" if rand.intn("a", 2) == 0`:                          "rand.intn is not allowed",
		`stop contains "x" if opa.runtime().env.HOME`:                          "opa.runtime is not allowed",
		`stop contains "x" if json.match_schema({}, {})[0]`:                    "json.match_schema is not allowed",
		`stop contains "x" if { count({}) == 0 with count as http.send }`:      "http",
		`stop contains "x" if time.weekday([input.now, "Local"]) == "Monday"`:  "may differ between clusters",
		`stop contains "x" if time.weekday([input.now, "Europe/Pari"]) == "a"`: "unknown time zone Europe/Pari",
		`unhealthy[msg] { msg := "x" }`:                                        "policies are in Rego v1",
		`unhealthy if input.cluster.active`:                                    "must have the form: unhealthy contains",
		`unhealthy[msg] if msg := "x"`:                                         "must have the form: unhealthy contains",
		`unhealthy contains 1`:                                                 "must have the form: unhealthy contains",
		`unfit contains input.checks.db.value`:                                 "must have the form: unfit contains",
		`excluded contains "eu"`:                                               "must have the form: excluded[",
		`excluded.eu contains true`:                                            "must have the form: excluded[",
		`placement := "eu"`:                                                    "must have the form: placement :=",
		`placement := {"eu"}`:                                                  "must have the form: placement :=",
		`placement := input.clusters`:                                          "must have the form: placement :=",
		`unhealthy contains "x" if input.checks.db.value == "1"`:               "match error",
		`stop contains "x" if count(stop) > 0`:                                 "recursi",
	} {
		t.Run(rule, func(t *testing.T) {
			wantError(t, workers.Validate(t.Context(), "package baton\n\n"+strings.Replace(rule, "; placement", "\nplacement", 1)), "line 3: ", cause)
		})
	}
	wantError(t, workers.Validate(t.Context(), "package main"), "line 1: the package must be baton")
	wantError(t, workers.Validate(t.Context(), " \n"), "empty")
	wantError(t, workers.Validate(t.Context(), "# nothing\n"), "package")
	wantError(t, workers.Validate(t.Context(), "package baton\n"+strings.Repeat("#", policy.MaxSource)), "the limit is 65536")
	wantError(t, workers.Validate(t.Context(), "package baton\nplacement := json.unmarshal(`[1]`)"), "placement must hold cluster names (got number)")
	wantError(t, workers.Validate(t.Context(), "package baton\nstop contains json.unmarshal(`1`)"), "must be a string (got number)")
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
		if p, err := workers.Compile(t.Context(), source); err != nil || p.Digest() != want {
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
