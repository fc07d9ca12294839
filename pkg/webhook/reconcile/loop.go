package reconcile

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// maxTasks bounds a group's goroutines. Later passes start the rest.
	maxTasks = 512
	// A pass and its report cost more the larger the group is. So it rests between passes, for
	// restEach a workload and at most maxRest. A handover that only waits for its pods rests far less.
	restEach = time.Millisecond
	maxRest  = 2 * time.Second
	// Each report that differs is work for every other cluster too. With writes waiting for room, it may be put off for maxQuiet.
	maxQuiet = 10 * time.Second
	// minRest is the shortest that is worth taking.
	minRest = 20 * time.Millisecond

	minBackoff = 25 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// A loop looks after one group. It never waits for the API server itself: it
// starts tasks, so a slow write delays neither a lapse nor a report.
type loop struct {
	s     *Sweeper
	name  string
	alarm bell
	// dirty says that a pass is due. A ring without it only moves the lease's timer.
	dirty atomic.Bool
	// wakesBy is the clock.Time of the lapse that its timer is set for, or zero.
	wakesBy atomic.Int64
	// watchingPods says that changes to pods concern this group.
	watchingPods atomic.Bool

	// mu guards the rest. A pass holds it, and so does a task as it ends.
	mu    sync.Mutex
	round *round
	// busy holds the tasks that have not ended, those of earlier rounds too.
	busy     map[string]*round
	failures map[string]*failure
	// waits holds when each stall that the last pass saw began.
	waits map[stall]time.Time
	// skipped holds the latest cron slots that were given up. It is never changed in place.
	skipped []contract.Skip
	// marks holds, by key, each mark that skips slots and has not been seen stored.
	marks map[string]workload.Mark
	// diagnoses holds, by key, what is known of the first few workloads that should run and do not.
	diagnoses map[string]*diagnosis
	// verified holds the loose members whose pods are known to belong to no other workload.
	verified map[looseClaim]bool
	// provenDrain is the DrainUntil of the last handover whose pods were proven gone. That drain must not begin again.
	provenDrain time.Time
	// starved says that the last pass had more tasks than room.
	starved bool
	// lapseWrites is how many writes a lapse would need.
	lapseWrites int64
}

// premise is what all of a round's tasks rest on.
type premise struct {
	seq         uint64
	actions     contract.Actions
	lapsed      bool
	responsible bool
}

// A round lasts while its premise holds. Then its tasks are cancelled.
type round struct {
	premise
	ctx    context.Context
	cancel context.CancelFunc
	// hurried holds the pods whose grace fits the lease.
	hurried map[types.UID]struct{}
	// lapsedParks holds when each workload was first seen parked after a lapse.
	lapsedParks map[types.UID]time.Time
	// parked is when every exclusive workload was first seen parked, or zero.
	parked time.Time
	// quietUntil is how long a pass that is short of room makes no report.
	quietUntil time.Time
	proven     outcome
}

type failure struct {
	err         error
	since, next time.Time
	backoff     time.Duration
	logged      bool
	wanted      bool // the current pass still wants the task
}

func newLoop(s *Sweeper, name string) *loop {
	return &loop{s: s, name: name, alarm: newBell(), busy: map[string]*round{}, failures: map[string]*failure{}, marks: map[string]workload.Mark{}}
}

func (l *loop) touch() {
	l.dirty.Store(true)
	l.alarm.ring()
}

func (l *loop) run(ctx context.Context) {
	var due, rested time.Time
	for {
		l.wakesBy.Store(0)
		stance, now := l.s.Stance(l.name), time.Now()
		l.mu.Lock()
		urgent := l.enterRound(ctx, stance) || l.starved && len(l.busy) <= maxTasks/8
		if urgent || !now.Before(rested) && (l.dirty.Load() || !now.Before(due)) {
			// What changes from here on gets another pass.
			l.dirty.Store(false)
			stance, l.starved = l.s.Stance(l.name), false
			l.enterRound(ctx, stance)
			p := pass{loop: l, stance: stance, timer: newTimer()}
			p.run()
			due, rested = p.now.Add(p.again), p.now.Add(p.rest())
			if !stance.Known && len(p.members) == 0 && len(l.busy) == 0 && l.s.retire(l) {
				l.round.cancel()
				l.mu.Unlock()
				return
			}
		}
		l.mu.Unlock()

		sleep := time.Until(rested)
		if !l.dirty.Load() {
			sleep = max(sleep, time.Until(due))
		}
		if lease := stance.Verdict.Lease; lease != nil && !stance.Lapsed && l.s.responsible() {
			l.wakesBy.Store(int64(lease.RunUntil))
			sleep = min(sleep, lease.RunUntil.Sub(clock.Now()))
		}
		if !l.alarm.wait(ctx, sleep) {
			return
		}
	}
}

func (p *pass) rest() time.Duration {
	rest := min(time.Duration(len(p.members))*restEach, maxRest)
	_, proving := p.busy[proofKey]
	if p.round.responsible && p.stance.Stopping() && p.round.proven == running && (len(p.busy) == 0 || proving) {
		rest /= 40
	}
	if rest < minRest {
		return 0
	}
	return rest
}

// enterRound starts a new round if the premise has changed.
func (l *loop) enterRound(ctx context.Context, s workload.DesiredState) bool {
	p := premise{s.Verdict.Seq, s.Verdict.Actions, s.Lapsed, l.s.responsible()}
	old := l.round
	if old != nil && old.premise == p {
		return false
	}
	l.round = &round{premise: p, hurried: map[types.UID]struct{}{}, lapsedParks: map[types.UID]time.Time{}}
	// client-go would log each request that the end of a round cuts short as an error. fail logs the real ones.
	l.round.ctx, l.round.cancel = context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	if old == nil {
		return true
	}
	old.cancel()
	if old.seq == p.seq && old.actions == p.actions {
		l.round.proven = old.proven
	}
	// A refusal is kept only while the same write is wanted.
	for key, f := range l.failures {
		if f.next, f.backoff = (time.Time{}), 0; !refused(f.err) || old.actions != p.actions {
			delete(l.failures, key)
		}
	}
	return true
}

// A task is one request, or a few, to the API server.
type task struct {
	// key keeps a task from running twice at once, and carries its back-off.
	key       string
	allowance chan struct{}
	do        func(context.Context) error
	// once says that the result comes back only by a watch, so that the task must not be repeated for a moment.
	once bool
	// done, unless nil, runs under the loop's lock if do succeeded.
	done func()
}

// start runs a task, unless it runs already or must wait after a failure.
func (p *pass) start(t task) {
	l := p.loop
	if f := l.failures[t.key]; f != nil {
		if f.wanted = true; p.now.Before(f.next) {
			p.recheck(f.next.Sub(p.now))
			return
		}
	}
	if _, busy := l.busy[t.key]; busy {
		return
	}
	if _, recent := l.s.recent.Get(t.key); t.once && recent {
		p.recheck(retryDelay)
		return
	}
	if len(l.busy) >= maxTasks {
		l.starved = true
		return
	}
	l.busy[t.key] = l.round
	round := l.round.ctx
	l.s.running.Go(func() {
		var err error
		select {
		case t.allowance <- struct{}{}:
			ctx, cancel := context.WithTimeout(round, requestTimeout)
			err = t.do(ctx)
			cancel()
			<-t.allowance
		case <-round.Done():
			err = round.Err()
		}

		l.mu.Lock()
		defer l.touch()
		defer l.mu.Unlock()
		delete(l.busy, t.key)
		switch {
		case err == nil:
			if t.once {
				l.s.recent.Set(t.key, nil, retryDelay)
			}
			if delete(l.failures, t.key); t.done != nil {
				t.done()
			}
		case round.Err() == nil:
			l.fail(t.key, err)
		}
	})
}

func (l *loop) fail(key string, err error) {
	f := l.failures[key]
	if f == nil || refused(f.err) != refused(err) {
		f = &failure{since: time.Now()}
		l.failures[key] = f
	}
	// The rest mean that the cache is behind, which mends itself.
	expected := errors.Is(err, errNotYet) || errors.Is(err, errUnproven) || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
	if !expected && !f.logged {
		f.logged = true
		l.s.cfg.Log.Warn("a write or a read failed; retrying", "group", l.name, "task", key, "error", err)
	}
	limit := maxBackoff
	if !refused(err) {
		limit = 500 * time.Millisecond // As after an outage of the API server, when every moment counts.
	}
	f.err, f.backoff = err, min(max(2*f.backoff, minBackoff), limit)
	f.next = time.Now().Add(f.backoff)
}

// blocked says that a write needs attention: it is refused, or some admission
// webhook is down.
func blocked(err error) bool {
	return refused(err) || strings.Contains(err.Error(), "failed calling webhook")
}

// refused says that the cluster rejects a write, and would again.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || errors.Is(err, errChanged)
}
