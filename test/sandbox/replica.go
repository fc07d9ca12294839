package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
)

// Replica is one of Baton's pods. Its Pod object exists, for owner references,
// but its containers are processes of this machine.
type Replica struct {
	Name            string
	Gossip, Webhook *Process
	// PublicPort serves /id and /active/<group>. VerdictPort is gossip's for the
	// webhook. MeshPort and WebhookPort lead straight to this replica, past any cut.
	PublicPort, VerdictPort, MeshPort, WebhookPort host.Port
	// PagePort serves the status page.
	PagePort host.Port

	cluster                         *Cluster
	socksPort, replicaPort, apiPort host.Port
	closers                         []func()
	ready                           atomic.Bool
}

// Endpoint makes a replica a Party.
func (r *Replica) Endpoint() network.Endpoint { return r.cluster.part(r.Name) }

// Ready reports whether the Services send new connections to the replica.
func (r *Replica) Ready() bool { return r.ready.Load() }

// AddReplica starts a replica with a new name and new ports. It does not wait for it.
func (c *Cluster) AddReplica(ctx context.Context) (*Replica, error) {
	r := &Replica{cluster: c, Name: fmt.Sprint("baton-", c.Name, "-", c.serial)}
	c.serial++
	if err := r.connect(); err != nil {
		return nil, err
	}
	probing, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.closers = append(r.closers, stop)
	context.AfterFunc(c.sandbox.network.Context(), stop)
	go r.probe(probing)
	c.mu.Lock()
	c.replicas = append(c.replicas, r)
	c.mu.Unlock()
	if err := r.configure(ctx); err != nil {
		return nil, err
	}
	return r, r.Start()
}

// connect claims the replica's ports, and starts the proxies that its traffic passes through.
func (r *Replica) connect() (err error) {
	c, s := r.cluster, r.cluster.sandbox
	if r.Gossip, err = c.newProcess(Gossip, c.file(r.Name+"-")); err != nil {
		return err
	}
	if r.Webhook, err = c.newProcess(Webhook, c.file(r.Name+"-")); err != nil {
		return err
	}
	if err := host.Claim(&r.PublicPort, &r.VerdictPort, &r.MeshPort, &r.WebhookPort, &r.PagePort, &r.socksPort, &r.replicaPort, &r.apiPort); err != nil {
		return err
	}
	keep := func(stop func(), err error) error {
		if err == nil {
			r.closers = append(r.closers, stop)
		}
		return err
	}
	return errors.Join(
		keep(s.network.Proxy(r.socksPort.Addr(), r.Endpoint())),
		keep(s.network.Serve(r.replicaPort.Addr(), network.To(c.part(replicaClient), network.Backend{Endpoint: r.Endpoint(), Addr: r.MeshPort.Addr()}))),
		keep(s.network.Serve(r.apiPort.Addr(), network.To(r.Endpoint(), network.Backend{Endpoint: c.part(apiServer), Addr: c.Port.Addr()}))),
	)
}

// configure makes sure that the replica's Pod exists, and sets its processes' arguments.
func (r *Replica) configure(ctx context.Context) error {
	c := r.cluster
	pod := r.pod()
	pod.Labels, pod.Spec = c.template.Labels, *c.template.Spec.DeepCopy()
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} // Its processes outlive any node.
	pod.Spec.PriorityClassName = ""                                                   // The API server may not have noticed the class yet.
	err := host.Wait(ctx, "Pod "+r.Name, func(ctx context.Context) error {
		err := c.Client.Create(ctx, pod)
		if apierrors.IsAlreadyExists(err) {
			return c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		}
		return err
	})
	if err != nil {
		return err
	}
	config := rest.CopyConfig(c.BatonConfig)
	config.Host = "https://" + r.apiPort.Addr()
	kubeconfig := c.file(r.Name + ".kubeconfig")

	shared := []string{"--kubeconfig=" + kubeconfig, "--namespace=" + controlplane.Namespace, "--replica=" + r.Name}
	if c.checkout == c.sandbox.root { // The last release has no such flag, and allows loopback.
		shared = append(shared, "--allow-loopback")
	}
	dialFlag := "--mesh-proxy=socks5://" + r.socksPort.Addr()
	if server := c.sandbox.options.DNSServer; server != "" {
		dialFlag = "--dns-server=" + server
	}
	r.Gossip.Args = slices.Concat(shared, []string{
		"--pod-uid=" + string(pod.UID), "--identity-dir=" + c.IdentityDir(),
		"--mesh-listen=" + r.MeshPort.Addr(), "--replica-address=" + r.replicaPort.Addr(), dialFlag,
		"--guard-dir=" + c.file("guard"), "--guard-listen=127.0.0.1:0", // No guard runs here, and a claimed port is taken for UDP.
		"--verdict-listen=" + r.VerdictPort.Addr(), "--public-listen=" + r.PublicPort.Addr(), "--metrics-listen=" + r.Gossip.MetricsPort.Addr(),
		"--page-listen=" + r.PagePort.Addr(),
	})
	r.Webhook.Args = slices.Concat(shared, []string{
		"--listen=" + r.WebhookPort.Addr(), "--cert-dir=" + c.file("webhook"),
		"--gossip=http://" + r.VerdictPort.Addr(), "--metrics-listen=" + r.Webhook.MetricsPort.Addr(),
	})
	return controlplane.WriteKubeconfig(kubeconfig, c.Name, map[string]*rest.Config{c.Name: config})
}

func (r *Replica) pod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: controlplane.Namespace, Name: r.Name}}
}

// probe stands in for the kubelet: a pod is ready while both its containers are.
func (r *Replica) probe(ctx context.Context) {
	for {
		attempt, cancel := context.WithTimeout(ctx, 3*time.Second)
		r.ready.Store(r.Gossip.probe(attempt) == nil && r.Webhook.probe(attempt) == nil)
		cancel()
		select {
		case <-ctx.Done():
			return
		case <-time.After(cmp.Or(r.cluster.sandbox.options.ProbePeriod, 300*time.Millisecond)):
		}
	}
}

// Start starts whichever of the replica's processes do not run. It does not wait.
func (r *Replica) Start() error { return errors.Join(r.Gossip.Start(), r.Webhook.Start()) }

// AwaitReady waits until the Services send to the replica.
func (r *Replica) AwaitReady(ctx context.Context) error {
	for _, p := range []*Process{r.Gossip, r.Webhook} {
		if err := p.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return host.Wait(ctx, r.Name, func(context.Context) error {
		if !r.Ready() {
			return errors.New("it is not in the Services")
		}
		return nil
	})
}

// Kill kills both processes. The Pod stays, as when its node dies.
func (r *Replica) Kill() {
	r.Gossip.Kill()
	r.Webhook.Kill()
	r.ready.Store(false)
}

// Pause freezes both processes.
func (r *Replica) Pause() { r.signal(syscall.SIGSTOP) }

// Resume ends a Pause.
func (r *Replica) Resume() { r.signal(syscall.SIGCONT) }

func (r *Replica) signal(sig syscall.Signal) {
	r.Gossip.Signal(sig)
	r.Webhook.Signal(sig)
}

// Delete ends the replica as `kubectl delete pod` does: the webhook gets SIGTERM,
// the Services drop the replica a moment later, gossip gets SIGTERM once the
// webhook has exited, and the Pod goes. Nothing replaces it.
func (r *Replica) Delete(ctx context.Context) error {
	exits := errors.Join(r.Webhook.Terminate(), r.Gossip.Terminate())
	r.remove()
	return errors.Join(exits, client.IgnoreNotFound(r.cluster.Client.Delete(ctx, r.pod(), client.GracePeriodSeconds(0))))
}

func (r *Replica) remove() {
	for _, closer := range r.closers {
		closer()
	}
	c := r.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas = slices.DeleteFunc(c.replicas, func(other *Replica) bool { return other == r })
}
