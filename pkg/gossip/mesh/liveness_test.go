package mesh

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/baton-k8s/baton/test/nameserver"
)

func memberlistAddress(name string) memberlist.Address {
	return memberlist.Address{Name: name, Addr: placeholderAddr.String()}
}

func TestLivenessFollowsFromTheEvidence(t *testing.T) {
	now := time.Now()
	ago := func(seconds float64) time.Time { return now.Add(-time.Duration(seconds * float64(time.Second))) }
	for what, c := range map[string]struct {
		livenessEvidence
		alive, known bool
	}{
		"just added":                      {livenessEvidence{addedAt: ago(1)}, false, false},
		"never heard":                     {livenessEvidence{addedAt: ago(5)}, false, true},
		"listed, though never reached":    {livenessEvidence{listed: true}, true, true},
		"heard, though not listed":        {livenessEvidence{leaderHeardAt: ago(1), reported: true}, true, true},
		"just given up by memberlist":     {livenessEvidence{unlistedAt: ago(0.5), reported: true, wasAlive: true}, true, true},
		"given up and silent":             {livenessEvidence{unlistedAt: ago(1), leaderHeardAt: ago(4), reported: true, wasAlive: true}, false, true},
		"between leaders":                 {livenessEvidence{unlistedAt: ago(5), followerHeardAt: ago(1), reported: true, wasAlive: true}, true, true},
		"with no leader for too long":     {livenessEvidence{unlistedAt: ago(11), followerHeardAt: ago(1), reported: true, wasAlive: true}, false, true},
		"dead, and back with no leader":   {livenessEvidence{unlistedAt: ago(5), followerHeardAt: ago(1), reported: true}, false, true},
		"first heard between two leaders": {livenessEvidence{addedAt: ago(5), followerHeardAt: ago(1)}, true, true},
	} {
		if alive, known := c.decide(now, 1); alive != c.alive || known != c.known {
			t.Errorf("%s: got alive=%t known=%t", what, alive, known)
		}
	}
}

func TestAKilledMemberIsSeenDeadAndItsStateIsLeftAlone(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a, b, _ := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
		b.waitListed("a", "c")
		b.waitState("a", "name", "a")
		a.kill()
		start := time.Now()
		b.waitAlive(false, "a")
		t.Logf("measured: killed member seen dead after %s", time.Since(start))
		b.waitState("a", "name", "a")
		b.neverSawDead("c")

		b.forget()
		b.Lead()
		b.waitAlive(false, "a")
		b.waitAlive(true, "c")
		b.waitState("a", "name", "a")
	})
}

// remembers reports whether the member is still in what r's memberlist tells those that join it.
func remembers(r *replica, member string) bool {
	s, _ := r.role()
	const emptyJoin = "\x06\x80"
	list, err := s.membership.receiveJoin(r.t.Context(), "test", []byte(emptyJoin))
	if err != nil || !bytes.Contains(list, []byte(r.name)) {
		r.t.Fatalf("memberlist answered %q and %v", list, err)
	}
	return bytes.Contains(list, []byte(member))
}

func TestAMemberRejoinsAfterMemberlistHasForgottenIt(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "ann", "bob", "cyd")
		a, b, c := f.startLeader("ann"), f.startLeader("bob"), f.startLeader("cyd")
		a.waitListed("bob", "cyd")
		b.waitListed("ann", "cyd")
		c.waitListed("ann", "bob")

		f.isolate("ann", faults{Cut: true})
		start := time.Now()
		b.waitAlive(false, "ann")
		t.Logf("measured: cut-off member seen dead after %s", time.Since(start))
		a.waitAlive(false, "bob", "cyd")
		a.publish(map[string][]byte{"name": nil, "cut": []byte("1")})
		eventually(t, "both sides forget", func() bool {
			return !remembers(b, "ann") && !remembers(c, "ann") && !remembers(a, "bob") && !remembers(a, "cyd")
		})

		f.isolate("ann", faults{})
		start = time.Now()
		b.waitAlive(true, "ann")
		a.waitAlive(true, "bob", "cyd")
		t.Logf("measured: healed member seen alive after %s", time.Since(start))
		b.waitState("ann", "cut", "1")
		a.waitListed("bob", "cyd")
		b.waitListed("ann")
		b.neverSawDead("cyd")
		c.neverSawDead("bob")
	})
}

func TestTwoMembersThatMeetOnlyThroughAThirdStayAlive(t *testing.T) {
	for what, cuts := range map[string][][2]string{"both ways": {{"a", "b"}, {"b", "a"}}, "one way": {{"a", "b"}}} {
		t.Run(what, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				f := newFleet(t, "a", "b", "c")
				a, b, c := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
				a.waitListed("b", "c")
				b.waitListed("a", "c")
				c.waitListed("a", "b")
				for _, ends := range cuts {
					f.paths[ends].SetFaults(faults{Cut: true})
				}
				eventually(t, "a knows that it cannot reach b", func() bool { return !a.Reachability()["b"].OK })
				// Refuting suspicions would keep them alive too, so look for probes that raised none.
				a.level.Set(slog.LevelDebug)
				throughout(8*time.Second, func() {})
				eventually(t, "indirect probes of b succeed", func() bool {
					log := a.logged()
					return strings.Count(log, "Failed UDP ping: b") > strings.Count(log, "Suspect b has failed")+1
				})
				a.neverSawDead("b", "c")
				b.neverSawDead("a", "c")
				c.neverSawDead("a", "b")
			})
		})
	}
}

func TestAMemberJoinsOnceDNSWorksAndFollowsANewAddress(t *testing.T) {
	f := newFleetOn(t, loopback{}, "a", "b")
	names := nameserver.Start(t)
	b := f.startLeader("b") // b cannot dial a, so everything depends on a's dials.
	_, port, _ := net.SplitHostPort(b.addr())

	a := f.startReplica(Config{IdentityDir: f.dirs["a"], Resolver: names.Resolver()})
	members := f.members("a")
	members[1].Address = "b.fleet.test.:" + port
	check(t, a.SetMembers(members))
	a.Lead()
	a.publish(values("name", "a"))
	a.waitAlive(false, "b")
	eventually(t, "a reports the failed lookup", func() bool {
		return strings.Contains(a.Reachability()["b"].Err, "the name b.fleet.test. has no DNS record")
	})

	names.Set("b.fleet.test", "127.0.0.1")
	a.waitAlive(true, "b")
	b.waitState("a", "name", "a")

	moved := f.startReplica(Config{IdentityDir: f.dirs["b"], Listen: "127.0.0.2:" + port})
	check(t, moved.SetMembers(f.members("b")))
	moved.Lead()
	b.kill()
	names.Set("b.fleet.test", "127.0.0.2")
	a.waitAnswer(moved)
	moved.waitState("a", "name", "a")
}

func TestTheProxyResolvesMembersAndIsNotUsedForReplicas(t *testing.T) {
	f := newFleetOn(t, loopback{}, "a", "b")
	b := f.startLeader("b")
	socks, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = socks.Close() })
	var mu sync.Mutex
	var asked []string
	go func() {
		for {
			c, err := socks.Accept()
			if err != nil {
				return
			}
			read := func(n int) []byte { buf := make([]byte, n); _, _ = io.ReadFull(c, buf); return buf }
			read(int(read(2)[1]))
			_, _ = c.Write([]byte{5, 0})
			host, port := read(int(read(5)[4])), read(2)
			mu.Lock()
			asked = append(asked, string(host)+":"+strconv.Itoa(int(port[0])<<8|int(port[1])))
			mu.Unlock()
			_, _ = c.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
			if to, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.addr()); err == nil {
				go func() { _, _ = io.Copy(to, c); _ = to.Close() }()
				go func() { _, _ = io.Copy(c, to); _ = c.Close() }()
			}
		}
	}()

	cfg := Config{IdentityDir: f.dirs["a"], Proxy: "socks5://" + socks.Addr().String(), Resolver: nameserver.Start(t).Resolver()}
	a := f.startReplica(cfg)
	members := f.members("a")
	members[1].Address = "b.fleet.test:7946"
	check(t, a.SetMembers(members))
	a.waitAnswer(b)
	_, err = a.CallReplica(t.Context(), f.start("a").addr(), "who", nil)
	check(t, err)
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(slices.Compact(asked), []string{"b.fleet.test:7946"}) {
		t.Errorf("the proxy was asked for %q", asked)
	}

	cfg.Proxy = "http://127.0.0.1:1"
	_, err = New(cfg)
	wantError(t, err, "socks5://host:port")
}
