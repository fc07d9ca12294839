// Package controlplane runs one real Kubernetes control plane on loopback,
// with no root, from the programs that `make tools` installs.
//
// A package's tests share one:
//
//	var plane *controlplane.ControlPlane
//
//	func TestMain(m *testing.M) {
//		os.Exit(controlplane.Run(m, &plane, controlplane.Options{RBAC: true}))
//	}
//
// It always has etcd, an API server and Baton's CRDs. With Options.Nodes it
// also runs pods, as far as the API can tell: kwok stands in for the kubelets, and the
// annotations in nodes.go say how a pod behaves. manifests.go applies YAML and
// kustomizations.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/tools"
)

// Baton's namespace and ServiceAccount.
const (
	Namespace      = "baton-system"
	ServiceAccount = "baton"
)

// Options says what a control plane has besides etcd, an API server and the CRDs.
type Options struct {
	// Dir holds its data and logs. Default: a temporary directory, which Stop removes.
	Dir string
	// Checkout is the absolute path of the source whose CRDs and roles are installed. Default: this one.
	Checkout string
	// RBAC installs the namespace, ServiceAccount, roles and admission policies of manifests/base.
	RBAC bool
	// Nodes is the number of Ready nodes. With any, the controller manager,
	// the scheduler and kwok run too.
	Nodes int
}

// ControlPlane is a running control plane. Its address and credentials outlast any restart.
type ControlPlane struct {
	// Config, Client, Clientset and the file Kubeconfig are the administrator's.
	Config     *rest.Config
	Client     client.WithWatch
	Clientset  *kubernetes.Clientset
	Kubeconfig string
	// BatonConfig and the file BatonKubeconfig are those of Baton's
	// ServiceAccount. They need Options.RBAC. Wipe replaces them.
	BatonConfig     *rest.Config
	BatonKubeconfig string
	// Port is the API server's.
	Port host.Port
	// Dir holds a log for each program, named *.log.
	Dir string
	// Tools are the programs, kubectl among them.
	Tools tools.Paths

	options            Options
	etcdPort, peerPort host.Port

	mu          sync.Mutex // guards the processes
	etcd, api   *host.Process
	controllers []*host.Process
}

// Run is the body of a TestMain. It starts a control plane in *plane, runs the
// tests, stops it, and returns the exit code.
func Run(m interface{ Run() int }, plane **ControlPlane, options Options) int {
	p, err := Start(context.Background(), options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer p.Stop()
	*plane = p
	return m.Run()
}

// Start returns once the control plane is ready. ctx bounds only the start.
func Start(ctx context.Context, options Options) (_ *ControlPlane, err error) {
	p := &ControlPlane{options: options}
	if p.Tools, err = tools.Find(); err != nil {
		return nil, err
	}
	if options.Dir == "" {
		p.Dir, err = os.MkdirTemp("", "baton-controlplane-")
	} else if p.Dir, err = filepath.Abs(options.Dir); err == nil {
		err = os.MkdirAll(p.Dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Stop()
		}
	}()
	if err := host.Claim(&p.Port, &p.etcdPort, &p.peerPort); err != nil {
		return nil, err
	}
	if err := p.writeCredentials(); err != nil {
		return nil, err
	}
	if err := os.WriteFile(p.path("stages.yaml"), stages, 0o600); err != nil {
		return nil, err
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	if err := p.create(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *ControlPlane) connect() (err error) {
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return err
	}
	if p.Clientset, err = kubernetes.NewForConfig(p.Config); err != nil {
		return err
	}
	quiet := rest.CopyConfig(p.Config)
	quiet.WarningHandlerWithContext = rest.NoWarnings{}
	p.Client, err = client.NewWithWatch(quiet, client.Options{Scheme: kinds})
	return err
}

// create starts the programs on an empty etcd, and installs what the options ask for.
func (p *ControlPlane) create(ctx context.Context) error {
	if err := p.StartAPIServer(ctx); err != nil {
		return err
	}
	if err := p.install(ctx); err != nil {
		return err
	}
	if err := p.Restart(ctx); err != nil {
		return err
	}
	return p.addNodes(ctx)
}

// Stop ends the control plane for good.
func (p *ControlPlane) Stop() {
	p.Kill()
	if p.options.Dir == "" {
		_ = os.RemoveAll(p.Dir) // At worst a temporary directory is left.
	}
}

// Wipe replaces the control plane with an empty one at the same address.
func (p *ControlPlane) Wipe(ctx context.Context) error {
	p.Kill()
	if err := os.RemoveAll(p.path("etcd")); err != nil {
		return err
	}
	return p.create(ctx)
}

func (p *ControlPlane) path(name string) string { return filepath.Join(p.Dir, name) }
