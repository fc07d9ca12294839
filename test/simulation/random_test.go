package simulation

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/order"
)

var (
	schedules = flag.Uint64("schedules", 1000, "how many random schedules to run; every fifth adds one with an ordered application")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	oneSeed   = flag.Uint64("seed", 0, "replay this seed alone, and print its trace")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // Nearly all that a run allocates dies with it.
	os.Exit(m.Run())
}

// tally adds runs up.
type tally struct {
	sync.Mutex
	schedules, faults, moves, forced, void int
	done, failed                           int
	simulated                              time.Duration
	failures                               int
}

func (t *tally) add(w *world) (failures int) {
	t.Lock()
	defer t.Unlock()
	t.schedules++
	t.faults += w.faults
	t.moves += max(0, int(w.check.moves)-w.seats())
	t.simulated += w.now
	for _, o := range w.check.orders {
		switch o.Phase {
		case order.Done:
			t.done++
		case order.Failed:
			t.failed++
		case order.Running:
		}
	}
	if w.check.forced {
		t.forced++
	}
	if w.check.brokenAssumption != "" {
		t.void++
	}
	if w.check.err != nil {
		t.failures++
	}
	return t.failures
}

// playRecovering turns a panic into a failure that names its seed.
func playRecovering(seed uint64) (w *world) {
	defer func() {
		if cause := recover(); cause != nil {
			w = &world{}
			w.check.err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return play(seed, nil)
}

func TestRandomSchedulesKeepThePromisesAndComeToRest(t *testing.T) {
	if *oneSeed != 0 {
		if err := play(*oneSeed, t.Output()).check.err; err != nil {
			t.Fatal(err)
		}
		return
	}
	const mostFailures = 30
	var sum tally
	var taken atomic.Uint64
	var workers sync.WaitGroup
	start := time.Now()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= *schedules; n = taken.Add(1) {
				seeds := []uint64{*firstSeed + n - 1}
				if n%5 == 0 && seeds[0] < orderedSeeds {
					seeds = append(seeds, orderedSeeds+seeds[0]/5)
				}
				for _, seed := range seeds {
					w := playRecovering(seed)
					if err := w.check.err; err != nil {
						cause, _, _ := strings.Cut(err.Error(), "\n")
						t.Errorf("-seed %d: %s", seed, cause)
					}
					if sum.add(w) >= mostFailures {
						return
					}
				}
				if n%100_000 == 0 && n < *schedules {
					t.Logf("%d schedules after %v", n, time.Since(start).Round(time.Second))
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d schedules, %d failed; %d faults, %d moves after the first decision, %.0f simulated hours; %d orders Done and %d Failed; "+
		"%d used force, %d broke an assumption; %v on %d cores",
		sum.schedules, sum.failures, sum.faults, sum.moves, sum.simulated.Hours(), sum.done, sum.failed,
		sum.forced, sum.void, time.Since(start).Round(100*time.Millisecond), runtime.GOMAXPROCS(0))
}

// These once failed, and lie beyond those that run by default. They reach the same faults until the schedules change.
func TestRareSchedules(t *testing.T) {
	for _, seed := range []uint64{
		4891, 19009, 27666, 31330, 33073, 34317, 40152, 47546, 55208, 59810, 65061, 69146, 73003, 109004, 120574, 129070, 161979, 190680, 196338,
		202794, 209281, 209827, 213298, 218803, 249016, 249506, 261730, 263843, 266136, 271629, 271834, 281897, 287952, 291565, 314324, 320398,
		321835, 329272, 332699, 344828, 356856, 371432, 529181, 662193, 726092, 758268, 837458, 925908, 957688, 1000002443, 1000003624, 1000003843,
		1000009923, 1000009942, 1000026156, 1000027642, 1000045042, 1000063149, 1000071459, 1000091670, 1000101588, 1000123363, 1000123700,
		1000124912, 1000201170, 1000403890,
	} {
		if err := play(seed, nil).check.err; err != nil {
			t.Errorf("-seed %d: %v", seed, err)
		}
	}
}

func TestASeedReplaysEventForEvent(t *testing.T) {
	for n := uint64(2); n < 70; n++ {
		seed := n + n/60*orderedSeeds
		var first, again strings.Builder
		a, b, untold := play(seed, &first), play(seed, &again), play(seed, nil)
		if first.String() != again.String() || a.serial != b.serial || a.serial != untold.serial || a.now != untold.now {
			t.Errorf("seed %d ran in two ways", seed)
		}
	}
}
