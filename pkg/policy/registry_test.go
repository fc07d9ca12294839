package policy_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/policy"
)

func TestTheRegistryNeverFallsBackToTheDefault(t *testing.T) {
	r := policy.NewRegistry(workers)
	set := func(sources map[string]string) {
		t.Helper()
		if changed := r.SetSources(sources); !slices.Equal(changed, []string{"p"}) {
			t.Fatalf("%v changed", changed)
		}
	}
	if p, err := r.Get(""); p != policy.Default() || err != nil {
		t.Errorf("got %v, %v for no name", p, err)
	}
	set(map[string]string{"p": "package baton\nplacement := []"})
	if _, err := r.Get("p"); !errors.Is(err, policy.ErrCompiling) {
		t.Errorf("got %v before it was compiled", err)
	}
	r.Compile(t.Context(), "p")
	first, err := r.Get("p")
	if err != nil || first == policy.Default() {
		t.Errorf("got the default, or %v", err)
	}

	const broken = "package baton\nplacement := 1"
	set(map[string]string{"p": broken})
	if p, _ := r.Get("p"); p != first || r.IsCurrent("p", broken) {
		t.Error("the old policy must serve until the new one is compiled")
	}
	if retryAfter := r.Compile(t.Context(), "p"); retryAfter != 0 {
		t.Errorf("a mistake is compiled again after %s", retryAfter)
	}
	_, err = r.Get("p")
	wantError(t, err, `FailoverPolicy "p" does not compile: line 2`)

	set(nil)
	_, err = r.Get("p")
	wantError(t, err, `FailoverPolicy "p" does not exist`)
}

func TestAPolicyThatPassesALimitInCompilingIsTriedAgainLater(t *testing.T) {
	t.Parallel()
	r := policy.NewRegistry(workers)
	r.SetSources(map[string]string{"p": "package baton\n" + chain(`1`, `[PREV, PREV]`, 60) + `stop contains sprintf("%v", [last])`})
	first, second := r.Compile(t.Context(), "p"), r.Compile(t.Context(), "p")
	if first <= 0 || second != 2*first {
		t.Errorf("it is tried again after %s, and then after %s", first, second)
	}
	_, err := r.Get("p")
	wantError(t, err, eitherLimit)
}
