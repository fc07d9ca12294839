package sandbox

import "github.com/baton-k8s/baton/test/network"

// These name the endpoints of a cluster besides its replicas.
const (
	apiServer     = "apiserver"     // as the replicas' server
	admission     = "admission"     // the API server as the webhook's client
	replicaClient = "replicaClient" // whichever replica dials another
)

// Party is a Cluster, a Replica or a Witness.
type Party interface{ Endpoint() network.Endpoint }

// Each method below silently drops the traffic of some links, and returns a function that ends that cut alone.

// Isolate cuts p off from all the other members. Its own cluster still reaches it.
func (s *Sandbox) Isolate(p Party) (heal func()) {
	return s.cut(p.Endpoint(), network.Outside, network.BothWays)
}

// Cut drops all traffic between two parties of different members.
func (s *Sandbox) Cut(a, b Party) (heal func()) {
	return s.cut(a.Endpoint(), b.Endpoint(), network.BothWays)
}

// CutOneWay drops the traffic in one direction. See network.OneWay.
func (s *Sandbox) CutOneWay(from, to Party) (heal func()) {
	return s.cut(from.Endpoint(), to.Endpoint(), network.OneWay)
}

// CutDials drops the connections that the first party opens to the second. See network.Dials.
func (s *Sandbox) CutDials(from, to Party) (heal func()) {
	return s.cut(from.Endpoint(), to.Endpoint(), network.Dials)
}

// CutReplicas drops all traffic between the cluster's replicas.
func (c *Cluster) CutReplicas() (heal func()) {
	return c.sandbox.cut(c.part(replicaClient), c.Endpoint(), network.BothWays)
}

// CutWebhook keeps the API server from reaching the webhook, whose replicas stay ready.
func (c *Cluster) CutWebhook() (heal func()) {
	return c.sandbox.cut(c.part(admission), c.Endpoint(), network.BothWays)
}

// CutAPIServer keeps the replica from reaching its API server.
func (r *Replica) CutAPIServer() (heal func()) {
	return r.cluster.sandbox.cut(r.Endpoint(), r.cluster.part(apiServer), network.BothWays)
}

func (s *Sandbox) cut(from, to network.Endpoint, loss network.Loss) func() {
	heal := s.network.Add(network.Cut{From: from, To: to, Loss: loss})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heals = append(s.heals, heal)
	return heal
}

// Heal ends every cut. What is killed stays killed.
func (s *Sandbox) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, heal := range s.heals {
		heal()
	}
	s.heals = nil
}
