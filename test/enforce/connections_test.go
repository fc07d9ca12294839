package enforce

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// A balancer passes connections on to the API server, and can have those that are open go silent.
type balancer struct {
	net.Listener
	// generation counts the silences. A connection passes data only in the generation that accepted it.
	generation atomic.Int64
}

type generationWriter struct {
	io.Writer
	balancer   *balancer
	generation int64
}

func (w generationWriter) Write(data []byte) (int, error) {
	if w.balancer.generation.Load() != w.generation {
		return len(data), nil
	}
	return w.Writer.Write(data)
}

func (s *fixture) newBalancer() *balancer {
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	s.must(err)
	s.Cleanup(func() { _ = listener.Close() })
	b := &balancer{Listener: listener}
	go func() {
		for client, err := b.Accept(); err == nil; client, err = b.Accept() {
			server, err := new(net.Dialer).DialContext(s.Context(), "tcp", strings.TrimPrefix(plane.BatonConfig.Host, "https://"))
			if err != nil {
				_ = client.Close()
				continue
			}
			generation := b.generation.Load()
			for _, pair := range [][2]net.Conn{{client, server}, {server, client}} {
				go func() {
					defer pair[0].Close()
					_, _ = io.Copy(generationWriter{pair[0], b, generation}, pair[1])
				}()
			}
		}
	}()
	return b
}

// By default, client-go takes 45 s to notice a dead connection.
func TestAConnectionThatDiesSilentlyIsReplacedWithinALease(t *testing.T) {
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 0))
	b, config := s.newBalancer(), rest.CopyConfig(plane.BatonConfig)
	r, err := newReplica("balanced", false)
	s.must(err)
	defer r.server.Close()
	config.Host, r.kubeconfig = "https://"+b.Addr().String(), file("balanced.kubeconfig")
	s.must(controlplane.WriteKubeconfig(r.kubeconfig, "balanced", map[string]*rest.Config{"balanced": config}))
	r.gossip.MarkSynced()
	s.must(r.start(t.Context()))
	defer r.process.Kill()
	s.publish(r)

	b.generation.Add(1)
	s.lease(30*time.Second, 0)
	s.apply(deployment("later", 0))
	s.wait("it sees again", func() bool { return len(r.report(s.name).Workloads) == 2 })
	if clock.Now() > s.verdict.Lease.RunUntil {
		t.Error("it was blind for longer than a lease of 30 s")
	}
}

func TestAKindWithABrokenConversionWebhookBlocksNeitherAProofNorARestart(t *testing.T) {
	s := newFixture(t, contract.Run)
	var down host.Port
	s.must(host.Claim(&down))
	crd := func(storage, conversion string) yaml {
		var versions []string
		for _, name := range []string{"v1", "v2"} {
			versions = append(versions, fmt.Sprintf(
				"{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}", name, name == storage))
		}
		return yaml(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: relics.example.com}, spec: {
			group: example.com, scope: Namespaced, names: {kind: Relic, plural: relics}, versions: [` + strings.Join(versions, ", ") + `], conversion: ` + conversion + `}}`)
	}
	s.apply(crd("v1", "{strategy: None}"), yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: GROUP},
			rules: [{apiGroups: [example.com], resources: [relics], verbs: [get, list, watch, patch]}]}`),
		yaml(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: GROUP},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: GROUP}, subjects: [{kind: ServiceAccount, name: baton, namespace: baton-system}]}`),
		yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: relics.example.com}, spec: {field: /spec/size, parkedValue: 0}}`),
		deployment("web", 1))
	defer s.kubectl("", "delete", "failoverkind", "relics.example.com")
	s.wait("relics are served", func() bool {
		return s.tryApply(yaml(`{apiVersion: example.com/v1, kind: Relic, metadata: {name: old, namespace: GROUP}, spec: {size: 1}}`)) == nil
	})
	s.apply(crd("v2", `{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://`+down.Addr()+`"}}}`))
	defer s.apply(crd("v2", "{strategy: None}"))

	for range 2 {
		s.wait("the problem", func() bool { return strings.Contains(s.problem("KindUnusable"), "conversion webhook") })
		s.setAction(contract.Park)
		s.waitStopped()
		s.restartReplicas(func() {})
	}
}
