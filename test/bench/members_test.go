package bench

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/test/host"
)

var (
	memberCount = flag.Int("members", 8, "how many members TestManyMembersInOneProcess has")
	figuresFile = flag.String("members-figures", "", "a `file` for what TestManyMembersInOneProcess measures")
)

// BenchmarkMembers runs 100 members with 500 groups, which takes 4 GiB.
func BenchmarkMembers(b *testing.B) { compareWithFewMembers(b, 100) }

// BenchmarkLargeFleet runs 200 members with 1,000 groups, which takes more than 13 GiB.
func BenchmarkLargeFleet(b *testing.B) { compareWithFewMembers(b, 200) }

// compareWithFewMembers records the figures of a fleet of the given size, beside those of 20 members.
func compareWithFewMembers(b *testing.B, size int) {
	b.Helper()
	few, many := measureMembers(b, 20), measureMembers(b, size)
	prefix := fmt.Sprint(size, " members: ")
	spread := atMost(prefix+"a health change reaches all, slowest of 5", "s", many.Spread.Seconds(), 3)
	spread.Baseline = few.Spread.Seconds()
	record(b, spread)
	record(b, figure{What: prefix + "state that a member must hear", Unit: "KiB", Value: many.State, Baseline: few.State})
	growth := float64(int(10*many.State/few.State)) / 10
	record(b, within(prefix+"received by a member while the groups are decided", "KiB", many.Deciding, few.Deciding, growth))
	record(b, within(prefix+"received by a member at rest", "KiB/s", many.Resting, few.Resting, growth))
	record(b, within(prefix+"received by a voter at rest", "KiB/s", many.Voting, few.Voting, growth))
}

// trafficFigures are in KiB. All but Voting are means over the members that do not vote.
type trafficFigures struct {
	State, Deciding, Resting, Voting float64
	Spread                           time.Duration
}

// measureMembers runs TestManyMembersInOneProcess in a process of its own, as a benchmark cannot use synctest.
func measureMembers(b *testing.B, size int) (f trafficFigures) {
	b.Helper()
	file := filepath.Join(b.TempDir(), "figures.json")
	run := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^TestManyMembersInOneProcess$", "-test.v", fmt.Sprint("-members=", size), "-members-figures="+file)
	// Every member holds every group, so the heap grows with the square of the size. The limit is 13 GiB for 200.
	limit := fmt.Sprintf("GOMEMLIMIT=%dMiB", max(size*size/3, 1024))
	run.Env, run.Stdout, run.Stderr = append(os.Environ(), limit), b.Output(), b.Output()
	if err := run.Run(); err != nil {
		b.Fatal(err)
	}
	data, err := os.ReadFile(file)
	if err := errors.Join(err, json.Unmarshal(data, &f)); err != nil {
		b.Fatal(err)
	}
	return f
}

func TestManyMembersInOneProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := clock.Now()
		c := newInProcessFleet(t, *memberCount)
		t.Logf("%d members had joined after %s", len(c.members), clock.Now().Sub(began))
		var f trafficFigures
		voters, others := c.members[:voterCount], c.members[voterCount:]
		before := received(others)
		c.addGroups()
		time.Sleep(time.Second) // The standbys' last messages arrive.
		f.Deciding = received(others) - before
		t.Logf("their groups were decided after %s", clock.Now().Sub(began))

		const rest = 4 * time.Second
		before, votersBefore := received(others), received(voters)
		time.Sleep(rest)
		f.Resting, f.Voting = (received(others)-before)/rest.Seconds(), (received(voters)-votersBefore)/rest.Seconds()

		// At the memory limit the collector never rests, and one cycle over the heap that the members share takes longer than a change.
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
		runtime.GC()
		for sample := range 5 {
			f.Spread = max(f.Spread, c.timeUnfitSpreading(sample*len(c.members)/5))
		}
		f.State = c.checkStable()
		if t.Logf("%+v after %s", f, clock.Now().Sub(began)); *figuresFile != "" {
			data, err := json.Marshal(f)
			if err := errors.Join(err, os.WriteFile(*figuresFile, data, 0o600)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// checkStable fails on a lapse or a second move, and returns the size of the state that a member must hear.
func (c *inProcessFleet) checkStable() (state float64) {
	others := float64(len(c.members)-1) / float64(len(c.members))
	for _, m := range c.members {
		m.Update(func(core *member.Replica) {
			if len(m.states) != groupsPerMember*clustersPerGroup || m.lapses > 0 {
				c.t.Errorf("%s gossips about %d groups, and %d of its leases lapsed", m.name, len(m.states), m.lapses)
			}
			for key, s := range m.states {
				data, err := member.Encode(*s)
				if moves := len(core.Group(key).Status().History); err != nil || moves != 1 {
					c.t.Errorf("%s moved %d times: %v", key, moves, err)
				}
				state += float64(len(data)) / 1024 * others
			}
		})
	}
	return state
}

func received(members []*inProcessMember) (mean float64) {
	for _, m := range members {
		mean += float64(m.host.Received.Load()) / 1024 / float64(len(members))
	}
	return mean
}

// timeUnfitSpreading makes one member unfit for every group, and times that until each member's
// status shows it. It adds the real time of all the members' work to the bubble's time, which has only their waits.
func (c *inProcessFleet) timeUnfitSpreading(index int) time.Duration {
	unfit, group := c.members[index], c.specs[index*groupsPerMember].Name
	var mu sync.Mutex
	seen, all := map[*inProcessMember]bool{}, make(chan struct{})
	c.afterStep.Store(new(func(m *inProcessMember, core *member.Replica) {
		shown := slices.ContainsFunc(core.Group(group).Status().Clusters, func(s handover.ClusterStatus) bool { return s.Name == unfit.name && len(s.Unfit) > 0 })
		mu.Lock()
		defer mu.Unlock()
		if shown && !seen[m] {
			if seen[m] = true; len(seen) == len(c.members) {
				close(all)
			}
		}
	}))
	defer c.afterStep.Store(nil)
	waits, work := time.Now(), clock.Now()
	unfit.Update(func(core *member.Replica) {
		for _, spec := range c.specs {
			core.SetHealth(spec.Name, healthWith("check lag failed"))
		}
	})
	select {
	case <-all:
	case <-time.After(host.WaitTimeout):
		c.t.Fatalf("not every member heard that %s is unfit", unfit.name)
	}
	return time.Since(waits) + clock.Now().Sub(work)
}
