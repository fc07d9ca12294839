package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/policy"
)

const (
	cpuLimit    = "the policy is too costly: it needs more than the limit of 1s of CPU time"
	memoryLimit = "the policy is too costly: it needs more than the limit of 192 MiB of memory"
	// eitherLimit is for a policy that uses both, where the machine's speed decides which runs out first.
	eitherLimit = "the policy is too costly: it needs more than the limit of "

	// hugeText asks for 10 GB in one allocation.
	hugeText = `concat(sprintf("%999999d", [0]), ["" | some _ in numbers.range(1, 9999)])`
)

// chain writes n rules, each made from the one before.
func chain(first, step string, n int) string {
	rules := "r0 := " + first + "\n"
	for i := 1; i <= n; i++ {
		rules += fmt.Sprintf("r%d := %s\n", i, strings.ReplaceAll(step, "PREV", fmt.Sprint("r", i-1)))
	}
	return rules + fmt.Sprintf("last := r%d\n", n)
}

// No policy here may cost only a little more than a limit, because a faster machine would finish it.
func TestARunawayPolicyIsRefusedWithItsLimit(t *testing.T) {
	for name, c := range map[string]struct{ rules, limit string }{
		"a range without end":       {`last := numbers.range(-1e400, 0)`, eitherLimit},
		"a join in one expression":  {"odd := numbers.range(1, 9000)\neven := numbers.range(-9000, -1)\nlast if odd[_] == even[_]", cpuLimit},
		"nested comprehensions":     {"last := " + strings.Repeat("{", 30) + "0" + strings.Repeat(" | input.now > 0}", 30), eitherLimit},
		"types that double":         {chain(`1`, `[PREV, PREV]`, 60), eitherLimit},
		"recursion in the parser":   {"last := " + strings.Repeat("(", 65000), "max parsing recursion depth exceeded"},
		"arithmetic in one builtin": {chain(`99999`, `PREV * PREV`, 60), eitherLimit},
		"text that doubles":         {chain(`"ab"`, `concat("", [PREV, PREV])`, 60), eitherLimit},
		"one huge allocation":       {"last := " + hugeText, memoryLimit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantError(t, workers.Validate(t.Context(), "package baton\n"+c.rules+"\nstop contains sprintf(\"%v\", [last])"), c.limit)
			if got, err := compile(t, `excluded.eu contains "x"`).Place(t.Context(), fleet("eu", "us")); err != nil || got.Active[0] != "us" {
				t.Errorf("the next policy gives %v, %v", got.Active, err)
			}
		})
	}
}

func TestARunawayRegoTestFailsAlone(t *testing.T) {
	tests := "package baton_test\ntest_huge if count(" + hugeText + ") > 0\ntest_small if count(data.builtin.unfit) == 0"
	results, err := workers.Test(t.Context(), "package baton", []policy.File{{Name: "t.rego", Source: tests}})
	if err != nil || len(results) != 2 || results[1].Failure != nil {
		t.Fatalf("got %v, %v", results, err)
	}
	wantError(t, results[0].Failure, memoryLimit)
}

func TestTheLongestSourceFitsTheLimits(t *testing.T) {
	source := "package baton\n"
	for i := 0; len(source) < policy.MaxSource-100; i++ {
		source += fmt.Sprintf("unhealthy contains \"service %d is slow\" if input.checks[\"latency-%d\"].value > 1\n", i, i%32)
	}
	if err := workers.Validate(t.Context(), source); err != nil {
		t.Error(err)
	}
}
