package workload

import (
	"maps"
	"slices"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
)

// copies are one workload in three clusters, which hear each other's reports.
type copies struct {
	t                *testing.T
	docs             map[string]doc
	active, previous string
	wereActive       map[string]bool
}

func newCopies(t *testing.T, k *Kind, asked Value) *copies {
	c := &copies{t: t, docs: map[string]doc{}, active: "eu", wereActive: map[string]bool{"eu": true}}
	for _, name := range []string{"eu", "us", "ap"} {
		c.docs[name] = newDoc(t, k, asked).admit(t, c.desired(name), nil, false)
	}
	return c
}

func (c *copies) desired(name string) DesiredState {
	s := desired(contract.Park)
	if name == c.active {
		s = desired(contract.Run)
	}
	s.Verdict.Self, s.Verdict.WasActive = name, c.wereActive[name]
	for _, other := range slices.Sorted(maps.Keys(c.docs)) {
		if other != name {
			s.Verdict.Remote = append(s.Verdict.Remote, contract.Remote{
				Cluster: other, Active: other == c.active, Previous: other == c.previous && name == c.active,
				Workloads: []contract.Workload{s.Report(c.docs[other].read(), false)},
			})
		}
	}
	return s
}

func (c *copies) settle() {
	for range 3 {
		for _, name := range slices.Sorted(maps.Keys(c.docs)) {
			c.docs[name] = c.docs[name].reconcile(c.t, c.desired(name))
		}
	}
}

func (c *copies) write(name string, v Value) {
	old := c.docs[name]
	c.docs[name] = old.with(c.t, old.kind.Field, v).admit(c.t, c.desired(name), &old, true)
	c.settle()
}

func (c *copies) move(to string) {
	c.previous, c.active = c.active, ""
	c.settle()
	c.active, c.wereActive[to] = to, true
	c.settle()
}

func TestAWorkloadThatWasStoppedOnPurposeWakesWhereverThatIsWritten(t *testing.T) {
	for kindName, asked := range map[string]Value{"Deployment": "3", "CronJob": "false", "ScaledObject": Absent} {
		k := kind(kindName)
		for name, tc := range map[string]struct {
			script func(*copies)
			want   Value
		}{
			"nobody wakes it":                    {func(*copies) {}, k.Parked},
			"a standby's manifest is applied":    {func(c *copies) { c.write("ap", asked) }, k.Parked},
			"in the old active":                  {func(c *copies) { c.write("eu", asked) }, asked},
			"in the new active":                  {func(c *copies) { c.write("us", asked) }, asked},
			"in the first, after a second move":  {func(c *copies) { c.move("ap"); c.write("eu", asked) }, asked},
			"in the new active, and it returns":  {func(c *copies) { c.write("us", asked); c.move("eu") }, asked},
			"it returns, and nobody wakes it":    {func(c *copies) { c.move("eu") }, k.Parked},
			"it is woken, and stopped once more": {func(c *copies) { c.write("eu", asked); c.write("us", k.Parked); c.move("ap") }, k.Parked},
		} {
			c := newCopies(t, k, asked)
			c.write("eu", k.Parked)
			c.move("us")
			if w := c.desired("us").Report(c.docs["us"].read(), false); !w.Halted || w.HaltedIn != "eu" {
				t.Fatalf("%s: us reports %+v", kindName, w)
			}
			if tc.script(c); c.docs[c.active].read().Value != tc.want {
				t.Errorf("%s, %s: %s has %s", kindName, name, c.active, valueOf(c.docs[c.active].Object))
			}
		}
	}
}

func TestAStandbysOwnRequestForNoReplicasStays(t *testing.T) {
	c := newCopies(t, kind("Deployment"), "3")
	c.write("us", "0")
	if c.move("us"); !c.docs["us"].read().Stopped() {
		t.Errorf("us has %s", valueOf(c.docs["us"].Object))
	}
}

func TestOneOfTwoActivesCanBeStopped(t *testing.T) {
	s := desired(contract.Run)
	s.Verdict.WasActive, s.Verdict.Remote = true, []contract.Remote{{Active: true, Workloads: []contract.Workload{{Key: "Deployment/ns/x", Running: true, Pods: 3}}}}
	if d := newDoc(t, kind("Deployment"), "0").reconcile(t, s); !d.read().Stopped() {
		t.Errorf("it has %s", valueOf(d.Object))
	}
}
