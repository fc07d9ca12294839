package mesh

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-k8s/baton/test/meshtest"
)

// post sends a replica one request from outside the mesh, with the given identity or none.
func post(t *testing.T, to *replica, as *meshtest.KeyPair, path, from string, body []byte, edits ...func(*tls.Config)) (int, error) {
	t.Helper()
	cfg := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // It is the server that is under test.
	if as != nil {
		cfg.Certificates = []tls.Certificate{as.TLS()}
	}
	for _, edit := range edits {
		edit(cfg)
	}
	transport := &http.Transport{DialContext: to.network.dial, TLSClientConfig: cfg, Protocols: onlyHTTP2()}
	defer transport.CloseIdleConnections()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+to.addr()+path, bytes.NewReader(body))
	check(t, err)
	req.Header.Set(headerFrom, from)
	sessionInfo{session: 1}.write(req.Header)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func TestUnknownAndMisnamedClientsAreRefusedLoggedAndCounted(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		c := f.startLeader("c")
		issue := func(ca *meshtest.CA, name string, edits ...func(*x509.Certificate)) *meshtest.KeyPair {
			return new(ca.Issue(name, edits...))
		}
		a, staging := f.cas["a"], meshtest.NewCA("a")
		state := bytes.Join(batch{version: 1, values: values("x", "1")}.encode(), nil)
		for what, try := range map[string]struct {
			as         *meshtest.KeyPair
			path, from string
			body       []byte
			want       refusalReason
		}{
			"no certificate":                 {nil, pathCall, "a", nil, reasonNoCertificate},
			"another fleet's member":         {issue(staging, "z"), pathCall, "z", nil, reasonUnknownMember},
			"another fleet's member a":       {issue(staging, "a"), pathCall, "a", nil, reasonWrongCA},
			"b's name from a's CA":           {issue(a, "b"), pathCall, "b", nil, reasonWrongCA},
			"the server's name, a's CA":      {issue(a, "c"), pathCall, "b", nil, reasonWrongCA},
			"a calls in b's name":            {issue(a, "a"), pathCall, "b", nil, reasonWrongSender},
			"a publishes in b's name":        {issue(a, "a"), pathState, "b", state, reasonWrongSender},
			"a names no sender":              {issue(a, "a"), pathCall, "", nil, reasonWrongSender},
			"a non-member through a replica": {issue(f.cas["c"], "c"), pathCall, "z", nil, reasonUnknownMember},
			"an unknown wire version":        {issue(a, "a"), "/v2/call", "a", nil, reasonVersion},
			"a packet that is too long":      {issue(a, "a"), pathPacket, "a", make([]byte, maxPacket+1), reasonTooLarge},
			"a batch that is cut short":      {issue(a, "a"), pathState, "a", state[:len(state)-1], reasonMalformed},
			"two names": {
				issue(a, "a", func(c *x509.Certificate) { c.DNSNames = []string{"a", "b"} }), pathCall, "a", nil, reasonBadCertificate,
			},
			"expired": {
				issue(a, "a", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), pathCall, "a", nil, reasonBadCertificate,
			},
			"client auth only": {
				issue(a, "a", func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }), pathCall, "a", nil, reasonBadCertificate,
			},
		} {
			before := c.metric("baton_mesh_refused_total", string(try.want))
			if status, _ := post(t, c, try.as, try.path, try.from, try.body); status == http.StatusOK {
				t.Errorf("%s: accepted", what)
				continue
			}
			eventually(t, what+" is counted", func() bool { return c.metric("baton_mesh_refused_total", string(try.want)) > before })
			c.waitRefused(try.want)
		}
		if _, err := post(t, c, issue(a, "a"), pathCall, "a", nil, func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }); err == nil {
			t.Error("TLS 1.2 was accepted")
		}
		// Knowing the server's own certificate is not holding its key.
		copied := func(cfg *tls.Config) { cfg.Certificates[0].Certificate = c.trustStore.Load().own.KeyPair.Certificate }
		if _, err := post(t, c, issue(a, "a"), pathCall, "b", nil, copied); err == nil {
			t.Error("a certificate was accepted without its key")
		}
		if len(c.called())+len(c.batchesOf("a"))+len(c.batchesOf("b")) > 0 {
			t.Errorf("something got through: calls %q", c.called())
		}
		if status, err := post(t, c, issue(a, "a"), pathCall, "a", nil); status != http.StatusOK {
			t.Errorf("a itself got %d and %v", status, err)
		}

		start := time.Now()
		for range 20 {
			_, _ = post(t, c, nil, pathCall, "a", nil)
		}
		if lines := strings.Count(c.logged(), "reason=no_certificate"); lines > 2+int(time.Since(start)/logInterval) {
			t.Errorf("21 refusals were logged in %d lines", lines)
		}
	})
}

func TestWhoeverHasAPeersOldAddressIsToldNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a, c := f.start("a"), f.startLeader("c")
		dir := t.TempDir()
		check(t, meshtest.NewCA("b").Issue("b").Write(dir))
		staging := f.startReplica(Config{IdentityDir: dir})
		_ = staging.SetMembers(f.members("b")) // It would accept a.
		staging.Lead()

		for server, why := range map[*replica]refusalReason{staging: reasonWrongCA, c: reasonWrongMember} {
			f.path("a", "b").SetTargets(server.addr())
			_, err := a.callText("b", "echo", "secret")
			wantError(t, err, "refused the server")
			if len(server.called()) > 0 {
				t.Fatalf("%s took a call for b", server.name)
			}
			a.waitRefused(why)
		}
	})
}

func TestAMemberThatIsRejectedIsToldWhy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		check(t, b.SetMembers(f.members("b")[1:]))
		for range 10 {
			_, err := a.callText("b", "echo", "")
			wantError(t, err, "its fleet may lack this member or its CA")
		}
	})
}

func TestBadMembersAreNamedAndTheRestApply(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		good, ca := f.members("a"), f.cas["b"].Bundle()
		check(t, a.SetMembers(good[:1]))
		err := a.SetMembers([]Peer{
			good[0], {"no-ca", "127.0.0.1:1", ""}, {"no-port", "127.0.0.1", ca}, {"url", "https://127.0.0.1:1", ca}, {"a/b", "127.0.0.1:1", ca},
			{" B ", " " + good[1].Address + "\r\n", ca}, {"b", "127.0.0.1:1", ca},
		})
		wantError(t, err, `"no-ca": the CA bundle is empty`, `"no-port": address`, `"url": address`, `"a/b": its name`, `"b": it is listed twice`)
		a.waitAnswer(b)

		wantError(t, a.SetMembers(good[1:]), `names "a", and the fleet has no valid entry`)
		wantError(t, a.SetMembers([]Peer{{"a", "127.0.0.1:1", ca}, good[1]}), "does not verify this member's own certificate")
		wantError(t, a.SetMembers(make([]Peer, MaxMembers+1)), "the limit is 512")
		a.waitAnswer(b)
	})
}

func TestARemovedMemberOrCALosesItsOpenConnections(t *testing.T) {
	for what, edit := range map[string]func([]Peer) []Peer{
		"member": func(m []Peer) []Peer { return m[:1] },
		"CA":     func(m []Peer) []Peer { m[1].CABundle = meshtest.NewCA("b").Bundle(); return m },
	} {
		t.Run(what, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				f := newFleet(t, "a", "b")
				a, b := f.startLeader("a"), f.startLeader("b")
				a.waitListed("b")
				a.waitState("b", "name", "b")
				done := make(chan error)
				go func() { _, err := a.callWithin(2*testTimeout, "b", "sleep", testTimeout.String()); done <- err }()
				go func() { _, err := b.callWithin(2*testTimeout, "a", "sleep", testTimeout.String()); done <- err }()
				eventually(t, "both are answering", func() bool { return len(a.called()) > 0 && len(b.called()) > 0 })

				check(t, a.SetMembers(edit(f.members("a"))))
				if one, other := <-done, <-done; one == nil || other == nil {
					t.Error("a call outlived the removal")
				}
				b.publish(values("later", "1"))
				a.waitAlive(false, "b")
				a.waitState("b", "name", "b")

				check(t, a.SetMembers(f.members("a")))
				a.waitAlive(true, "b")
				a.waitState("b", "name", "b", "later", "1")
			})
		})
	}
}

func TestSetMembersItselfClosesTheIdleConnectionsOfARemovedCA(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.start("b") // Neither is a leader, so nothing else uses the connections.
		open := func(from, to *replica) *conn {
			f.balance(to)
			c, err := from.currentPeers()[to.name].route.Load().primary.acquire(t.Context(), false, testTimeout)
			check(t, err)
			_, _, err = c.roundTrip(t.Context(), request{path: pathPing, from: from.name})
			check(t, err)
			c.link.release(c)
			return c
		}
		out, in := open(a, b), open(b, a)
		var sockets []net.Conn
		for _, accepted := range a.accepted() {
			if accepted.authResult.Load() != nil {
				sockets = append(sockets, accepted.socket)
			}
		}
		members := f.members("a")
		members[1].CABundle = meshtest.NewCA("b").Bundle()
		check(t, a.SetMembers(members))
		for _, socket := range append(sockets, out.socket) {
			if err := socket.SetDeadline(time.Time{}); !errors.Is(err, net.ErrClosed) {
				t.Errorf("the connection with %s is still open", socket.RemoteAddr())
			}
		}
		eventually(t, "b sees its connection end", func() bool { return in.client.Err() != nil })
	})
}

func TestCertificatesAndCAsRotateUnderLoadWithNoFailedCall(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a1, a2, b := f.startLeader("a"), f.start("a"), f.startLeader("b")
		a2.Forward(a1.addr())
		f.balance(a2, a1)
		a1.waitListed("b")
		b.waitListed("a")

		var load sync.WaitGroup
		var stop atomic.Bool
		var rounds [3]atomic.Int64
		for i, ends := range [][2]*replica{{a1, b}, {a2, b}, {b, a1}} {
			load.Go(func() {
				for ; !stop.Load(); rounds[i].Add(1) {
					if _, err := ends[0].callText(ends[1].name, "sleep", "10ms"); err != nil {
						t.Error(err)
					}
				}
			})
		}
		defer load.Wait()
		defer stop.Store(true)
		carryOn := func() {
			for i := range rounds {
				goal := rounds[i].Load() + 20
				eventually(t, "calls go on", func() bool { return rounds[i].Load() > goal })
			}
		}
		pin := func(bundle string) {
			for _, r := range []*replica{a1, a2, b} {
				members := f.members(r.name)
				members[0].CABundle = bundle
				check(t, r.SetMembers(members))
			}
			carryOn()
		}
		renew := func(ca *meshtest.CA, days int) {
			expiry := time.Now().AddDate(0, 0, days)
			check(t, ca.Issue("a", func(c *x509.Certificate) { c.NotAfter = expiry }).Write(f.dirs["a"]))
			for _, r := range []*replica{a1, a2} {
				eventually(t, "the certificate is loaded", func() bool {
					return r.metric("baton_mesh_certificate_expiry_timestamp_seconds", "member") == float64(expiry.Unix())
				})
			}
			carryOn()
		}
		next := meshtest.NewCA("a")
		renew(f.cas["a"], 10)
		pin(f.cas["a"].Bundle() + next.Bundle())
		renew(next, 20)
		pin(next.Bundle())
		b.neverSawDead("a")
	})
}

func TestABadIdentityOnDiskDoesNotReplaceAGoodOne(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a := f.startLeader("a")
		halfWritten := meshtest.KeyPair{Cert: f.cas["a"].Issue("a").Cert, Key: f.cas["a"].Issue("a").Key}
		for _, bad := range []meshtest.KeyPair{{}, halfWritten, f.cas["a"].Issue("z")} {
			check(t, bad.Write(f.dirs["a"]))
			a.reloadIdentity()
			f.start("b").waitAnswer(a)
		}
		if !strings.Contains(a.logged(), "keeping the mesh certificate that is in use") {
			t.Error("a did not warn")
		}
	})
}
