//go:build nodes

package nodes_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/baton-k8s/baton/test/nodes"
)

// deployOnePerCluster deploys an app that is active in each cluster.
func (s *scenario) deployOnePerCluster(prefix string, ttl time.Duration) []app {
	apps := []app{
		exitsOnTerm(group(prefix+"-eu", s.EU, s.US, s.AP)),
		exitsOnTerm(group(prefix+"-us", s.US, s.AP, s.EU)),
		exitsOnTerm(group(prefix+"-ap", s.AP, s.EU, s.US)),
	}
	for _, a := range apps {
		a.group.Spec.TTL.Duration = ttl
	}
	s.deploy(apps...)
	return apps
}

func upgrade(s *scenario) {
	// No voter answers while its leader changes, and here all change at once. That can take longer than the short ttl.
	apps := s.deployOnePerCluster("upgrade", defaultTTL)
	// cert-manager makes a new key, which the guards of these apps would not accept from the new pods of Baton.
	s.shell(`kubectl --context eu -n baton-system delete secret baton-guard
		kubectl --context eu -n baton-system wait --for create --timeout 2m secret/baton-guard`)
	start := time.Now()
	s.must(s.Upgrade(s.Context(), "next"))
	s.Log("Baton rolled in all three clusters at once in", since(start))
	s.replaceCAs()
	time.Sleep(apps[0].group.Spec.TTL.Duration + time.Second) // Any lease that the old pods renewed last runs out.
	s.requireUndisturbed(apps...)
}

// outage stops the API server of us for a minute. Meanwhile the other two renew their certificates, and have pods that their guards keep from running.
// The kubelet of us may take another minute to see new pods.
func outage(s *scenario) {
	apps := s.deployOnePerCluster("outage", shortTTL)
	held, checkCauses := s.prepareHeldPods(), s.deployBroken()
	s.US.StopAPIServer()
	minute := time.After(time.Minute)

	held.injectFaults()
	s.renew(s.EU, s.AP)
	checkCauses()
	s.measureGuard(s.US, apps[1], minute)
	s.requireUndisturbed(apps...)

	start := time.Now()
	s.must(s.US.StartAPIServer(s.Context()))
	// Statuses outlive an outage, so only a new group shows that Baton watches the API server again.
	g := group("afterwards", s.US, s.EU, s.AP)
	s.create(g)
	s.awaitOutput(s.US, "get failovergroup "+g.Name, "first decision") // It need not go to us, whose checks have yet to recover.
	s.Log("Baton had caught up with the API server after", since(start))
	held.check()
	s.requireUndisturbed(apps...)
}

// renew renews the leaf certificates, and waits until each of Baton's pods serves the new ones.
func (s *scenario) renew(clusters ...*nodes.Cluster) {
	start, before := time.Now(), map[listener]string{}
	for _, c := range clusters {
		pods, err := c.BatonPods(s.Context())
		s.must(err)
		for certificate, port := range map[string]string{"baton-identity": "7946", "baton-webhook": "10250"} {
			for _, pod := range pods {
				l := listener{c.Name, net.JoinHostPort(pod.Status.PodIP, port)}
				before[l], err = l.serial(s.Context())
				s.must(err)
			}
			s.must(c.Renew(s.Context(), certificate))
		}
	}
	for l, old := range before {
		s.await("a new certificate at "+l.address, func(ctx context.Context) error {
			serial, err := l.serial(ctx)
			if serial == old {
				return fmt.Errorf("its serial is still %s", old)
			}
			return err
		})
	}
	s.Logf("All %d listeners served renewed certificates after %v", len(before), since(start))
}

// A listener is a TLS port of one of a member's pods.
type listener struct{ member, address string }

// serial needs no client certificate: in TLS 1.3 the server shows its own first.
func (l listener) serial(ctx context.Context) (string, error) {
	dialer := tls.Dialer{Config: &tls.Config{ServerName: l.member, NextProtos: []string{"h2"}, InsecureSkipVerify: true, MinVersion: tls.VersionTLS13}}
	conn, err := dialer.DialContext(ctx, "tcp", l.address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	secured, _ := conn.(*tls.Conn) // A tls.Dialer returns nothing else.
	return secured.ConnectionState().PeerCertificates[0].SerialNumber.String(), nil
}
