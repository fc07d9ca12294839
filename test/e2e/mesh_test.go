package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/nameserver"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/sandbox"
)

func TestMesh(t *testing.T) {
	const group = "payments"
	names := nameserver.Start(t)
	// newFleet returns only once every replica is ready, which shows that readiness needs no peer.
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us"}, DNSServer: names.Addr()})
	eu, us := f.Cluster("eu"), f.Cluster("us")

	f.run("with no DNS nobody promotes itself, and the fleet forms once there is", func(f fleet) {
		f.must(f.ApplyYAML(f.ctx, groupYAML(group)+deployment(group, 2).String()))
		f.awaitCondition("eu", group, "FailoverReady", "NoQuorum", "the first decision needs every voter, and waits for us")
		f.kubectlPrints("eu", "", []string{"get", "fleet", "-oyaml"}, "the name us."+sandbox.Domain+" has no DNS record")
		observeFor(failoverTime)
		for _, c := range f.Clusters() {
			f.must(c.AwaitPhase(f.ctx, group, "Undecided"))
			f.must(c.AwaitPods(f.ctx, group, 0))
			names.Set(c.Name+"."+sandbox.Domain, "127.0.0.1")
		}
		f.awaitRunning(group, "eu", 2)
	})

	f.run("a peer whose address changes is found again", func(f fleet) {
		check := f.expectSamePods("eu", group)
		us.Kill()
		if err := us.Move("127.0.0.2"); err != nil {
			f.t.Skipf("this machine has no second loopback address: %v", err)
		}
		f.must(us.Start(f.ctx))
		f.awaitCondition("eu", group, "FailoverReady", "NoQuorum", "us")
		names.Set("us."+sandbox.Domain, "127.0.0.2")
		f.awaitCondition("eu", group, "FailoverReady", "FitStandby", "us")
		check()
	})

	f.run("a certificate from another CA, a client with no certificate and a member that uses another's name are refused, logged and counted", func(f fleet) {
		check := f.expectSamePods("eu", group)
		target, err := eu.Leader(f.ctx)
		f.must(err)
		vote, err := member.Encode(seat.Request{From: "eu/1", Ops: []seat.Op{{Seat: seat.Seat{Group: group}, Kind: seat.Release, Term: 99}}})
		f.must(err)

		staging, dir := must(pki.NewCA("staging")), f.t.TempDir()
		f.must(staging.Issue(dir, "us"))
		if err := f.callAs(dir, target, vote); err == nil {
			f.t.Error("a certificate from another fleet's CA was accepted")
		}
		f.awaitRefusal(target, "baton_mesh_refused_total", "wrong_ca")

		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, ServerName: "eu", NextProtos: []string{"h2"}}} //nolint:gosec // Only the server's check is under test.
		if conn, err := dialer.DialContext(f.ctx, "tcp", target.MeshPort.Addr()); err == nil {
			f.must(conn.SetDeadline(time.Now().Add(10 * time.Second)))
			if data, _ := io.ReadAll(conn); len(data) > 0 {
				f.t.Errorf("a client with no certificate was sent %q", data)
			}
			_ = conn.Close()
		}
		f.awaitRefusal(target, "baton_mesh_refused_total", "no_certificate")

		if err := f.callAs(us.IdentityDir(), target, vote); err == nil || !strings.Contains(err.Error(), "us spoke as eu") {
			f.t.Errorf("us spoke as eu, and got %v", err)
		}
		f.awaitRefusal(target, "baton_messages_refused_total", "impostor")
		f.contains(must(target.Gossip.Log()), "wrong_ca", "no_certificate", "us spoke as eu")
		check()
	})
}

// callAs sends a replica of eu one request for votes, with the identity in dir.
func (f fleet) callAs(dir string, target *sandbox.Replica, body []byte) error {
	m, err := mesh.New(mesh.Config{IdentityDir: dir, Listen: "127.0.0.1:0"})
	f.must(err)
	ctx, cancel := context.WithTimeout(f.ctx, 5*time.Second)
	done := make(chan error)
	go func() { done <- m.Run(ctx) }()
	// SetMembers fails because the list lacks this member, but it still adds the peer.
	_ = m.SetMembers([]mesh.Peer{{Name: "eu", Address: target.MeshPort.Addr(), CABundle: f.Fleet().Spec.Members[0].CABundle}})
	_, err = m.Call(ctx, "eu", "seat", body)
	cancel()
	return errors.Join(err, <-done)
}

func (f fleet) awaitRefusal(r *sandbox.Replica, metric, reason string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, "a refusal to be counted", func(ctx context.Context) error {
		metrics, err := r.Gossip.Metrics(ctx)
		if count, _ := metrics.Sum(metric, "reason="+reason); err == nil && count == 0 {
			err = fmt.Errorf("%s has none for %s", metric, reason)
		}
		return err
	}))
}
