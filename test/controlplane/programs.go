package controlplane

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/baton-k8s/baton/test/host"
)

func (p *ControlPlane) run(program string, args ...string) (*host.Process, error) {
	return host.Start(p.path(filepath.Base(program)+".log"), program, args...)
}

// StartAPIServer starts the API server and etcd, unless they run, and waits until they are ready.
func (p *ControlPlane) StartAPIServer(ctx context.Context) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clients, peers := "http://"+p.etcdPort.Addr(), "http://"+p.peerPort.Addr()
	if !p.etcd.Running() {
		p.etcd, err = p.run(p.Tools.Etcd, "--data-dir="+p.path("etcd"), "--log-level=warn",
			"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
			"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
		if err != nil {
			return err
		}
	}
	if err := p.etcd.Await(ctx, host.Answers(clients+"/readyz")); err != nil {
		return err
	}
	if !p.api.Running() {
		args := []string{
			"--etcd-servers=" + clients,
			"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", p.Port),
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--service-cluster-ip-range=10.96.0.0/16",
			"--tls-cert-file=" + p.path("serving/tls.crt"), "--tls-private-key-file=" + p.path("serving/tls.key"),
			"--authorization-mode=RBAC", "--token-auth-file=" + p.path("tokens.csv"),
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + p.path("tokens.key"), "--service-account-signing-key-file=" + p.path("tokens.key"),
			"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		}
		if p.options.Nodes == 0 {
			// No controller gives a namespace its default ServiceAccount.
			args = append(args, "--disable-admission-plugins=ServiceAccount")
		}
		if p.api, err = p.run(p.Tools.APIServer, args...); err != nil {
			return err
		}
	}
	return p.api.Await(ctx, func(ctx context.Context) error {
		return p.Clientset.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// StopAPIServer kills the API server alone.
func (p *ControlPlane) StopAPIServer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.api.Kill()
}

// Kill ends every program at once, as a power cut would. The data stays.
func (p *ControlPlane) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.api.Kill()
	p.killControllers()
	p.etcd.Kill()
}

// StopControllers kills the controller manager, the scheduler and kwok.
func (p *ControlPlane) StopControllers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killControllers()
}

func (p *ControlPlane) killControllers() {
	for _, c := range p.controllers {
		c.Kill()
	}
	p.controllers = nil
}

// Restart starts whichever programs do not run.
func (p *ControlPlane) Restart(ctx context.Context) error {
	if err := p.StartAPIServer(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.options.Nodes == 0 || p.controllers != nil {
		return nil
	}
	for _, command := range [][]string{
		{
			p.Tools.ControllerManager, "--kubeconfig=" + p.path(controllerManager+".kubeconfig"), "--secure-port=0", "--leader-elect=false",
			"--use-service-account-credentials", "--kube-api-qps=200", "--kube-api-burst=400",
			"--flex-volume-plugin-dir=" + p.path("flexvolume"),
			// The nodes send no heartbeats: only SetNodeReady changes their state.
			"--node-monitor-grace-period=8760h",
		},
		{p.Tools.Scheduler, "--kubeconfig=" + p.path(scheduler+".kubeconfig"), "--secure-port=0", "--leader-elect=false"},
		{
			p.Tools.Kwok, "--kubeconfig=" + p.Kubeconfig, "--config=" + p.path("stages.yaml"),
			"--manage-nodes-with-label-selector=!" + labelDown, "--node-lease-duration-seconds=0", "--cidr=10.244.0.0/16",
		},
	} {
		c, err := p.run(command[0], command[1:]...)
		if err != nil {
			return err
		}
		p.controllers = append(p.controllers, c)
	}
	return p.awaitKubelets(ctx)
}

// Snapshot copies etcd's data into dir, which must not exist. etcd pauses meanwhile.
func (p *ControlPlane) Snapshot(dir string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.etcd.Signal(syscall.SIGSTOP)
	defer p.etcd.Signal(syscall.SIGCONT)
	return os.CopyFS(dir, os.DirFS(p.path("etcd")))
}

// Restore restarts the control plane from a Snapshot. Objects keep their UIDs,
// and their resource versions go back in time.
func (p *ControlPlane) Restore(ctx context.Context, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "member")); err != nil {
		return fmt.Errorf("%s is not a snapshot: %w", dir, err)
	}
	p.Kill()
	if err := os.RemoveAll(p.path("etcd")); err != nil {
		return err
	}
	if err := os.CopyFS(p.path("etcd"), os.DirFS(dir)); err != nil {
		return err
	}
	return p.Restart(ctx)
}
