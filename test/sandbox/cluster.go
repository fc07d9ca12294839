package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
)

// Cluster is a control plane with two nodes and Baton on it. Its Client,
// Clientset, Config, ApplyYAML, StopAPIServer, StartAPIServer, SetNodesReady
// and Snapshot are the ControlPlane's.
type Cluster struct {
	Member
	*controlplane.ControlPlane
	// Labels are the member's in the Fleet, from the next ApplyFleet.
	Labels map[string]string

	webhookPort host.Port
	webhookCA   *pki.CA
	template    corev1.PodTemplateSpec
	serial      int // numbers the replicas

	mu       sync.Mutex // guards what follows
	replicas []*Replica
	// killedAt is when the cluster was last killed, and readyAgainAt when it was next ready, or zero.
	killedAt, readyAgainAt time.Time
}

func (s *Sandbox) newCluster(name string) (*Cluster, error) {
	c := &Cluster{}
	if err := c.init(s, name, c.backends(func(r *Replica) host.Port { return r.MeshPort })); err != nil {
		return nil, err
	}
	c.killed.Store(true) // until it has a control plane
	c.reconnect = func() {}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters = append(s.clusters, c)
	return c, nil
}

func (c *Cluster) backends(port func(*Replica) host.Port) func() []network.Backend {
	return func() (ready []network.Backend) {
		for _, r := range c.Replicas() {
			if r.Ready() {
				ready = append(ready, network.Backend{Endpoint: r.Endpoint(), Addr: port(r).Addr()})
			}
		}
		return ready
	}
}

func (c *Cluster) create(ctx context.Context) (err error) {
	c.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{Dir: c.file("kubernetes"), Checkout: c.checkout, RBAC: true, Nodes: 2})
	if err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	c.sandbox.options.Progress(c.Name + ": Kubernetes is up")
	if err := c.serveWebhook(); err != nil {
		return err
	}
	if err := c.install(ctx); err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	c.sandbox.options.Progress(c.Name + ": Baton is ready")
	return nil
}

// install puts Baton on a control plane that has only its CRDs and RBAC.
func (c *Cluster) install(ctx context.Context) error {
	if err := c.applyManifests(ctx); err != nil {
		return err
	}
	c.powerOn()
	for range c.sandbox.options.Replicas {
		if _, err := c.AddReplica(ctx); err != nil {
			return err
		}
	}
	return c.AwaitReady(ctx)
}

// Replicas returns the replicas, killed ones included, the oldest first.
func (c *Cluster) Replicas() []*Replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.replicas)
}

// AwaitReady waits until every replica is ready.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	for _, r := range c.Replicas() {
		if err := r.AwaitReady(ctx); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.readyAgainAt.IsZero() {
		c.readyAgainAt = time.Now()
	}
	return nil
}

// Leader waits until the leader's Lease names a replica that runs, and returns that one.
func (c *Cluster) Leader(ctx context.Context) (leader *Replica, err error) {
	err = host.Wait(ctx, "a leader in "+c.Name, func(ctx context.Context) error {
		var lease coordinationv1.Lease
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: controlplane.Namespace, Name: "baton-speaker"}, &lease); err != nil {
			return err
		}
		for _, r := range c.Replicas() {
			if holder := lease.Spec.HolderIdentity; holder != nil && *holder == r.Name && r.Gossip.Running() {
				leader = r
				return nil
			}
		}
		return errors.New("no running replica holds the Lease")
	})
	return leader, err
}

// Kill cuts the cluster's power. Its data stays, the Pod objects included.
func (c *Cluster) Kill() {
	c.mu.Lock()
	c.killedAt, c.readyAgainAt = time.Now(), time.Time{}
	c.mu.Unlock()
	c.powerOff()
	for _, r := range c.Replicas() {
		r.Kill()
	}
	if c.ControlPlane != nil {
		c.ControlPlane.Kill()
	}
}

// Start starts whatever does not run, and waits until Baton is ready.
func (c *Cluster) Start(ctx context.Context) error {
	if err := c.Restart(ctx); err != nil {
		return err
	}
	c.powerOn()
	for _, r := range c.Replicas() {
		if err := r.Start(); err != nil {
			return err
		}
	}
	return c.AwaitReady(ctx)
}

// RollingRestart replaces each replica as the Deployment would: the new one is
// ready before the old one goes.
func (c *Cluster) RollingRestart(ctx context.Context) error {
	for _, old := range c.Replicas() {
		next, err := c.AddReplica(ctx)
		if err != nil {
			return err
		}
		if err := next.AwaitReady(ctx); err != nil {
			return err
		}
		if err := old.Delete(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Upgrade applies this checkout's manifests, and rolls the replicas to its programs.
func (c *Cluster) Upgrade(ctx context.Context) error {
	c.checkout = c.sandbox.root
	if err := c.applyManifests(ctx); err != nil {
		return err
	}
	return c.RollingRestart(ctx)
}

// Rebuild replaces the cluster with an empty one that has Baton and no Fleet,
// group or workload. It keeps its name, address and CAs.
func (c *Cluster) Rebuild(ctx context.Context) error {
	c.Kill()
	for _, r := range c.Replicas() {
		r.remove()
	}
	if err := c.Wipe(ctx); err != nil {
		return err
	}
	return c.install(ctx)
}

// Restore kills the cluster and starts it from a Snapshot of its etcd.
func (c *Cluster) Restore(ctx context.Context, dir string) error {
	c.Kill()
	if err := c.ControlPlane.Restore(ctx, dir); err != nil {
		return err
	}
	// The snapshot may hold the Pods of past replicas, and lack those of today's.
	var pods corev1.PodList
	if err := c.Client.List(ctx, &pods, client.InNamespace(controlplane.Namespace), client.MatchingLabels(c.template.Labels)); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !slices.ContainsFunc(c.Replicas(), func(r *Replica) bool { return r.Name == pod.Name }) {
			if err := c.Client.Delete(ctx, &pod); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	for _, r := range c.Replicas() {
		if err := r.configure(ctx); err != nil {
			return err
		}
	}
	return c.Start(ctx)
}

// RotateCertificates renews the webhook's certificate and the member's identity, as cert-manager would.
func (c *Cluster) RotateCertificates() error {
	return errors.Join(c.rotateWebhook(), c.RotateIdentity())
}
