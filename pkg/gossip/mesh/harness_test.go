package mesh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-k8s/baton/test/meshtest"
)

// simulate runs a test on a fake clock, so that its result does not depend on the speed of the machine.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // The bubble must outlast every goroutine.
		test(t)
	})
}

const testTimeout = 40 * time.Second

// A fleet has a proxy for each direction between each two members, which is also the load
// balancer in front of the member that it leads to.
type fleet struct {
	t       testing.TB
	network network
	names   []string
	cas     map[string]*meshtest.CA
	dirs    map[string]string
	paths   map[[2]string]*faultyProxy
}

// newFleet returns a fleet on a network in memory. Call it inside simulate.
func newFleet(t testing.TB, names ...string) *fleet {
	t.Helper()
	return newFleetOn(t, &memoryNetwork{listeners: map[string]*memoryListener{}}, names...)
}

func newFleetOn(t testing.TB, n network, names ...string) *fleet {
	t.Helper()
	f := &fleet{t, n, names, map[string]*meshtest.CA{}, map[string]string{}, map[[2]string]*faultyProxy{}}
	for _, name := range names {
		f.cas[name], f.dirs[name] = meshtest.NewCA(name), t.TempDir()
		check(t, f.cas[name].Issue(name).Write(f.dirs[name]))
		for _, from := range names {
			f.paths[[2]string{from, name}] = f.newProxy()
		}
	}
	return f
}

func (f *fleet) newProxy() *faultyProxy {
	f.t.Helper()
	p, err := listenProxy(f.network)
	check(f.t, err)
	f.t.Cleanup(p.Close)
	return p
}

func (f *fleet) path(from, to string) *faultyProxy { return f.paths[[2]string{from, to}] }

func (f *fleet) members(seenFrom string) (members []Peer) {
	for _, name := range f.names {
		members = append(members, Peer{name, f.path(seenFrom, name).Addr(), f.cas[name].Bundle()})
	}
	return members
}

// balance sends new connections for a member to these replicas in turn.
func (f *fleet) balance(replicas ...*replica) {
	var targets []string
	for _, r := range replicas {
		targets = append(targets, r.addr())
	}
	for _, from := range f.names {
		f.path(from, replicas[0].name).SetTargets(targets...)
	}
}

// isolate applies faults to every path to and from a member.
func (f *fleet) isolate(name string, applied faults) {
	for ends, p := range f.paths {
		if ends[0] == name || ends[1] == name {
			p.SetFaults(applied)
		}
	}
}

// start runs a replica that is not the leader, and that no load balancer sends connections to.
func (f *fleet) start(name string) *replica {
	r := f.startReplica(Config{IdentityDir: f.dirs[name]})
	check(f.t, r.SetMembers(f.members(name)))
	return r
}

// startLeader runs a member with one replica, which has published its name.
func (f *fleet) startLeader(name string) *replica {
	r := f.start(name)
	f.balance(r)
	r.Lead()
	r.publish(values("name", name))
	return r
}

// A replica is a Mesh and a record of its callbacks.
type replica struct {
	*Mesh
	t        testing.TB
	network  network
	registry *prometheus.Registry
	kill     func()
	level    slog.LevelVar

	mu       sync.Mutex
	logs     bytes.Buffer
	state    map[string]map[string]string
	batches  map[string][]map[string][]byte
	liveness map[string][]bool
	calls    []string
}

func (f *fleet) startReplica(cfg Config) *replica {
	t := f.t
	t.Helper()
	r := &replica{t: t, network: f.network, registry: prometheus.NewRegistry(), state: map[string]map[string]string{}}
	r.forget()
	if _, ok := f.network.(loopback); ok {
		cfg.Listen = cmp.Or(cfg.Listen, "127.0.0.1:0")
	} else {
		listener, err := f.network.listen(cfg.Listen)
		check(t, err)
		cfg.Listener, cfg.Dial = listener, f.network.dial
	}
	cfg.Registerer, cfg.Logger = r.registry, slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: &r.level}))
	cfg.OnCall, cfg.OnState = r.onCall, r.onState
	cfg.OnReplicaCall = func(ctx context.Context, kind string, body []byte) ([]byte, error) {
		return r.onCall(ctx, "replica", kind, body)
	}
	cfg.OnLiveness = func(member string, alive bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.liveness[member] = append(r.liveness[member], alive)
	}
	var err error
	r.Mesh, err = New(cfg)
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	r.kill = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if r.kill(); t.Failed() {
			t.Logf("log of %s at %s:\n%s", r.name, r.addr(), r.logged())
		}
	})
	return r
}

func (r *replica) addr() string { return r.listener.Addr().String() }

func (r *replica) publish(changed map[string][]byte) {
	r.t.Helper()
	check(r.t, r.Publish(changed, nil))
}

func (r *replica) onCall(ctx context.Context, from, kind string, body []byte) ([]byte, error) {
	r.mu.Lock()
	r.calls = append(r.calls, from+" "+kind)
	r.mu.Unlock()
	switch kind {
	case "who":
		return []byte(from + " at " + r.addr()), nil
	case "fail":
		return nil, errors.New(string(body))
	case "huge":
		return make([]byte, MaxCall+1), nil
	case "sleep":
		d, _ := time.ParseDuration(string(body))
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return body, nil
}

func (r *replica) onState(from string, changed map[string][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches[from] = append(r.batches[from], changed)
	if r.state[from] == nil {
		r.state[from] = map[string]string{}
	}
	for key, value := range changed {
		if r.state[from][key] = string(value); value == nil {
			delete(r.state[from], key)
		}
	}
}

// forget clears the record of callbacks, but not the state that they built.
func (r *replica) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches, r.liveness, r.calls = map[string][]map[string][]byte{}, map[string][]bool{}, nil
}

func (r *replica) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.Write(line)
}

func locked[T any](r *replica, read func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return read()
}

func (r *replica) logged() string { return locked(r, r.logs.String) }
func (r *replica) called() []string {
	return locked(r, func() []string { return slices.Clone(r.calls) })
}

func (r *replica) history(member string) []bool {
	return locked(r, func() []bool { return slices.Clone(r.liveness[member]) })
}

func (r *replica) batchesOf(member string) []map[string][]byte {
	return locked(r, func() []map[string][]byte { return slices.Clone(r.batches[member]) })
}

func (r *replica) waitAlive(alive bool, members ...string) {
	r.t.Helper()
	for _, member := range members {
		eventually(r.t, fmt.Sprintf("%s sees %s alive=%t", r.name, member, alive), func() bool {
			h := r.history(member)
			return len(h) > 0 && h[len(h)-1] == alive
		})
	}
}

// waitListed waits until memberlist itself lists the members, then clears their history of liveness.
func (r *replica) waitListed(members ...string) {
	r.t.Helper()
	s, _ := r.role()
	for _, member := range members {
		eventually(r.t, r.name+" lists "+member, func() bool { listed, _ := s.membership.status(member); return listed })
		r.waitAlive(true, member)
		r.mu.Lock()
		r.liveness[member] = []bool{true}
		r.mu.Unlock()
	}
}

func (r *replica) neverSawDead(members ...string) {
	r.t.Helper()
	for _, member := range members {
		if h := r.history(member); len(h) == 0 || slices.Contains(h, false) {
			r.t.Errorf("%s saw the liveness of %s go %v", r.name, member, h)
		}
	}
}

// waitState waits until the member's state is exactly these keys and values.
func (r *replica) waitState(member string, pairs ...string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("%s holds %.40q of %s", r.name, pairs, member), func() bool {
		return locked(r, func() bool {
			return r.state[member] != nil &&
				maps.EqualFunc(r.state[member], values(pairs...), func(a string, b []byte) bool { return a == string(b) })
		})
	})
}

func (r *replica) callText(member, kind, body string) (string, error) {
	return r.callWithin(testTimeout, member, kind, body)
}

func (r *replica) callWithin(d time.Duration, member, kind, body string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	reply, err := r.Call(ctx, member, kind, []byte(body))
	return string(reply), err
}

// waitAnswer waits until a call to the leader's member is answered by that leader.
func (r *replica) waitAnswer(leader *replica) {
	r.t.Helper()
	eventually(r.t, r.name+" is answered by "+leader.name, func() bool {
		got, _ := r.callWithin(time.Second, leader.name, "who", "")
		return got == r.name+" at "+leader.addr()
	})
}

func (r *replica) metric(name, label string) float64 {
	families, err := r.registry.Gather()
	check(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && m.GetLabel()[0].GetValue() == label {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return -1
}

func (r *replica) waitRefused(why refusalReason) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("%s counts and logs %s", r.name, why), func() bool {
		return r.metric("baton_mesh_refused_total", string(why)) > 0 && strings.Contains(r.logged(), "reason="+string(why))
	})
}

func values(pairs ...string) map[string][]byte {
	m := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		m[pair[0]] = []byte(pair[1])
	}
	return m
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// throughout keeps a fault in place for d, and does something ten times a second meanwhile.
func throughout(d time.Duration, do func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		do()
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}
