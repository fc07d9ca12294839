package policy

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy/worker"
)

// costlyInEU passes the limit on memory only if the cluster that asks is eu.
const costlyInEU = `package baton
stop contains concat(sprintf("%999999d", [0]), ["" | some _ in numbers.range(1, 9999)]) if input.self == "eu"`

func mustCompile(t *testing.T, w *Workers, source string) *Policy {
	t.Helper()
	p, err := w.Compile(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// place gives up after a time that only a call that waits for ever would take.
func place(t *testing.T, p *Policy, group, self string) error {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err := p.Place(ctx, placement.Input{Version: placement.Version, Self: self, Group: placement.Group{Name: group}})
	return err
}

func isLimit(err error) bool {
	_, ok := errors.AsType[*worker.LimitError](err)
	return ok
}

func TestAGroupThatPassesALimitDelaysNoOtherAndRecovers(t *testing.T) {
	t.Parallel()
	w := NewWorkers(0)
	defer w.Close()
	costly, cheap := mustCompile(t, w, costlyInEU), mustCompile(t, w, "package baton\nplacement := []")
	if err := place(t, costly, "a", "eu"); !isLimit(err) {
		t.Fatalf("got %v", err)
	}
	if err := place(t, costly, "b", "us"); err != nil {
		t.Errorf("another group with the same policy got %v", err)
	}

	// This stands for other policies that keep busy every worker that they may use.
	if err := w.unproven.Acquire(t.Context(), worker.MaxWorkers/2); err != nil {
		t.Fatal(err)
	}
	if err := place(t, costly, "a", "eu"); !isLimit(err) {
		t.Errorf("the group must get its error again without a worker, and got %v", err)
	}
	if err := place(t, cheap, "c", "eu"); err != nil {
		t.Errorf("a group with another policy got %v", err)
	}
	waiting, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := costly.Place(waiting, placement.Input{Version: placement.Version}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the policy must wait, and leave the other workers free, but got %v", err)
	}
	w.unproven.Release(worker.MaxWorkers / 2)

	for deadline := time.Now().Add(time.Minute); place(t, costly, "a", "us") != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the group does not recover when its input is cheap again")
		}
	}
}

func TestAnEntryPointWithoutUsersRulesNeedsNoWorker(t *testing.T) {
	w := NewWorkers(0)
	forHealth, forPlacement := mustCompile(t, w, "package baton\nunfit contains \"x\""), mustCompile(t, w, costlyInEU)
	w.Close()
	w.pool = nil // Any use of a worker now panics.
	for _, p := range []*Policy{Default(), forHealth} {
		if err := place(t, p, "g", "eu"); err != nil {
			t.Error(err)
		}
	}
	for _, p := range []*Policy{Default(), forPlacement} {
		if _, err := p.EvaluateHealth(t.Context(), HealthInput{Version: HealthVersion}); err != nil {
			t.Error(err)
		}
	}
}
