package leader_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
)

const (
	tick       = 10 * time.Millisecond
	simTimeout = 3 * time.Second
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is an API server and some replicas on simulated time. After each tick it checks that at most one
// replica is a valid leader, and that no leader epoch resumes after a later one.
type world struct {
	t      failer
	random *rand.Rand
	now    time.Duration

	lease         leader.Lease
	registrations map[string]leader.Registration
	versions      int
	down          bool
	latency       time.Duration // the most that each leg of a request takes
	inFlight      []*request

	replicas  []*replica
	epochs    []string // each leader epoch, in order
	writes    map[leader.Action]int
	processes int
}

type replica struct {
	name    string
	rate    float64
	fitness leader.Fitness
	frozen  bool
	cut     bool // from the API server

	process  string
	elector  *leader.Elector // nil while it is not running
	waiting  *request
	events   []watchEvent
	notified leader.Lease
	stale    bool // its watch must list again
}

type request struct {
	from                        *replica
	step                        leader.Step
	arrives, returns, expiresAt time.Duration
	answered, refused           bool
	result                      leader.Lease
}

type watchEvent struct {
	at            time.Duration
	lease         leader.Lease
	registrations []leader.Registration
}

func newWorld(t failer, seed uint64) *world {
	return &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)),
		registrations: map[string]leader.Registration{}, writes: map[leader.Action]int{},
	}
}

func (w *world) add(name string) *replica {
	r := &replica{name: name, rate: 1}
	w.replicas = append(w.replicas, r)
	w.start(r)
	return r
}

// start replaces the replica's process. Requests that the old one sent may still land.
func (w *world) start(r *replica) {
	w.processes++
	r.process = strconv.Itoa(w.processes)
	r.elector = leader.NewElector(leader.Identity{Name: r.name, Address: r.name + ":7946", Process: r.process})
	r.waiting, r.events, r.notified, r.stale, r.frozen = nil, nil, leader.Lease{}, true, false
}

func (w *world) clock(r *replica) clock.Time { return clock.Time(float64(time.Hour+w.now) * r.rate) }

func (w *world) valid(r *replica) bool {
	return r.elector != nil && r.elector.State().Valid(w.clock(r))
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.now < end; {
		w.tick()
	}
}

// await runs until r is the valid leader, which must take from least to most.
func (w *world) await(r *replica, least, most time.Duration) {
	w.t.Helper()
	start := w.now
	for !w.valid(r) && w.now-start <= most {
		w.tick()
	}
	if took := w.now - start; took < least || took > most {
		w.t.Fatalf("after %s %s is valid: %t; want it to become so in %s to %s", took, r.name, w.valid(r), least, most)
	}
}

func (w *world) tick() {
	w.now += tick
	w.inFlight = slices.DeleteFunc(w.inFlight, func(q *request) bool {
		if w.now >= q.arrives && !w.down && !q.from.cut {
			w.serve(q)
		}
		return w.now >= q.arrives
	})
	for _, r := range w.replicas {
		if r.elector != nil && !r.frozen {
			w.drive(r)
		}
	}
	w.check()
}

func (w *world) check() {
	for _, r := range w.replicas {
		if !w.valid(r) {
			continue
		}
		epoch := r.name + "/" + r.process + "/" + strconv.FormatUint(r.elector.State().LeaderEpoch, 10)
		switch i := slices.Index(w.epochs, epoch); {
		case i < 0:
			w.epochs = append(w.epochs, epoch)
		case i != len(w.epochs)-1:
			w.t.Fatalf("at %s epoch %s is valid, although a later one has been: %v", w.now, epoch, w.epochs)
		}
	}
	if valid := slices.DeleteFunc(slices.Clone(w.replicas), func(r *replica) bool { return !w.valid(r) }); len(valid) > 1 {
		w.t.Fatalf("at %s both %s and %s are valid", w.now, valid[0].name, valid[1].name)
	}
}

func (w *world) delay() time.Duration { return time.Duration(w.random.Int64N(int64(w.latency) + 1)) }

func (w *world) serve(q *request) {
	switch step := q.step; step.Action {
	case leader.Register:
		w.registrations[q.from.name] = leader.Registration{Replica: leader.Replica{Name: q.from.name, Address: q.from.name + ":7946"}, Transfer: step.Transfer}
		w.announce()
	case leader.Create:
		if q.refused = w.lease.UID != ""; !q.refused {
			w.recreate(leader.Record{})
		}
	case leader.Write:
		if q.refused = w.lease.UID != step.Lease.UID || w.lease.Version != step.Lease.Version; !q.refused {
			w.edit(step.Lease.Record)
		}
	default:
	}
	w.writes[q.step.Action]++
	q.answered, q.result, q.returns = true, w.lease, w.now+w.delay()
}

func (w *world) recreate(record leader.Record) {
	w.lease.UID = fmt.Sprint("uid-", w.versions)
	w.edit(record)
}

func (w *world) edit(record leader.Record) {
	if w.lease.UID != "" {
		w.versions++
		w.lease.Version, w.lease.Record = strconv.Itoa(w.versions), record
		w.announce()
	}
}

func (w *world) deleteLease() {
	w.lease = leader.Lease{}
	w.announce()
}

func (w *world) announce() {
	for _, r := range w.replicas {
		w.notify(r)
	}
}

func (w *world) notify(r *replica) {
	if r.stale = w.down || r.cut; !r.stale && r.elector != nil {
		r.events = append(r.events, watchEvent{w.now + w.delay(), w.lease, slices.Collect(maps.Values(w.registrations))})
	}
}

func (w *world) drive(r *replica) {
	now := w.clock(r)
	if q := r.waiting; q != nil {
		switch returned := q.answered && w.now >= q.returns; {
		case !returned && w.now < q.expiresAt:
			return
		case !returned:
			r.elector.Failed(now)
		case q.refused:
			r.elector.Conflicted(now)
		case q.step.Action == leader.Register:
			r.elector.Registered(now)
		case q.step.Action == leader.Write:
			r.elector.Written(now, q.result)
		default:
			r.elector.Observed(now, q.result)
		}
		r.waiting = nil
	}
	if r.stale {
		w.notify(r)
	}
	for ; len(r.events) > 0 && r.events[0].at <= w.now; r.events = r.events[1:] {
		r.elector.Listed(now, r.events[0].registrations)
		if lease := r.events[0].lease; lease != r.notified {
			r.notified = lease
			r.elector.Notified(now, lease)
		}
	}
	r.elector.SetFitness(r.fitness)
	switch step := r.elector.Next(now); step.Action {
	case leader.Wait:
		if step.Until <= now {
			w.t.Fatalf("at %s %s waits for a time that has passed", w.now, r.name)
		}
	case leader.Deregister:
		r.elector = nil
		delete(w.registrations, r.name)
		w.announce()
	default:
		r.waiting = &request{from: r, step: step, arrives: w.now + w.delay(), expiresAt: w.now + simTimeout}
		if w.down {
			r.waiting.expiresAt = w.now // The connection is refused.
		} else {
			w.inFlight = append(w.inFlight, r.waiting)
		}
	}
}
