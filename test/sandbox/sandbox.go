// Package sandbox runs a whole fleet on loopback, for end-to-end tests and for
// bin/sandbox: real control planes, and real bin/gossip and bin/webhook
// processes under Baton's ServiceAccount, installed from manifests/.
//
//	s := sandbox.New(t, sandbox.Options{})
//	err := s.ApplyYAML(ctx, group+workloads)
//	err = s.AwaitActive(ctx, "payments", "eu")
//	s.Isolate(s.Cluster("eu"))
//	err = s.AwaitActive(ctx, "payments", "us")
//
// A Sandbox has members (member.go): each is a Cluster, with its Replicas, or a
// Witness. Every connection between their processes passes through package
// network, so faults.go can cut it. fleet.go writes the Fleet, and observe.go
// observes the clusters from outside Baton.
//
// Methods that only read may be called from any goroutine. Those that change a
// member must not overlap with others that change the same one.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/tools"
)

// Options describes a fleet. The zero value is clusters eu, us and ap.
type Options struct {
	// Dir holds all data and logs. New defaults it to a temporary directory.
	Dir string
	// Checkout is the absolute path of the source whose bin/ and manifests/ each member runs until its Upgrade. Default: this one.
	Checkout string
	// Clusters and Witnesses name the members, in the Fleet's order.
	Clusters, Witnesses []string
	// Voters is the Fleet's spec.voters.
	Voters []string
	// Replicas is the number in each cluster. Default: 2.
	Replicas int
	// NoFleet leaves it to the caller to call ApplyFleet, if at all.
	NoFleet bool
	// DNSServer, if set, is the replicas' --dns-server, and a cluster's address
	// in the Fleet is its name under Domain. Clusters then dial with no proxy, so
	// a cut can stop what reaches them but not what they send.
	DNSServer string
	// Progress is told of each step of Start, from any goroutine.
	Progress func(step string)
	// ProbePeriod is how often readiness is probed. By default that is far more often than a kubelet does, so that tests wait less.
	ProbePeriod time.Duration
}

// Domain holds the clusters' names when Options.DNSServer is set.
const Domain = "baton.test"

// Sandbox is a running fleet.
type Sandbox struct {
	// Dir holds a directory for each member, with its logs.
	Dir string

	options Options
	root    string // this checkout
	network *network.Network

	mu        sync.Mutex // guards the rest
	clusters  []*Cluster
	witnesses []*Witness
	voters    []string
	heals     []func()
}

// T is the part of testing.TB that New uses.
type T interface {
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Failed() bool
	Helper()
	Log(args ...any)
	Error(args ...any)
	Fatal(args ...any)
}

// New starts a sandbox that ends with the test. The test fails if one of
// Baton's processes exits by itself, and a failed test gets the ends of the logs.
func New(t T, options Options) *Sandbox {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	s, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Crashed(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log("\n" + s.Status(context.Background()) + s.LogTails(40))
		}
		s.Stop()
	})
	return s
}

// Start returns once every replica is ready and has the Fleet. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if options.Clusters == nil {
		options.Clusters = []string{"eu", "us", "ap"}
	}
	if options.Replicas == 0 {
		options.Replicas = 2
	}
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	if options.Dir == "" {
		return nil, errors.New("a sandbox needs Options.Dir")
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	options.Checkout = cmp.Or(options.Checkout, root)
	s := &Sandbox{Dir: dir, options: options, root: root, network: network.New(), voters: options.Voters}
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) error {
	for _, program := range []Program{Gossip, Webhook} {
		if _, err := os.Stat(program.in(s.root)); err != nil {
			return fmt.Errorf("%w: run `make build`", err)
		}
	}
	for _, name := range s.options.Clusters {
		if _, err := s.newCluster(name); err != nil {
			return err
		}
	}
	for _, name := range s.options.Witnesses {
		if _, err := s.newWitness(name); err != nil {
			return err
		}
	}
	all, starting := errgroup.WithContext(ctx)
	for _, c := range s.Clusters() {
		all.Go(func() error { return c.create(starting) })
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for _, w := range s.Witnesses() {
		if err := w.create(ctx); err != nil {
			return err
		}
	}
	if s.options.NoFleet {
		return nil
	}
	return s.ApplyFleet(ctx)
}

// Stop ends every process, and leaves the files.
func (s *Sandbox) Stop() {
	for _, c := range s.Clusters() {
		c.Kill()
	}
	for _, w := range s.Witnesses() {
		w.Kill()
	}
	s.network.Close()
}

// AddCluster starts another cluster. It is in no Fleet until the next ApplyFleet.
func (s *Sandbox) AddCluster(ctx context.Context, name string) (*Cluster, error) {
	c, err := s.newCluster(name)
	if err != nil {
		return nil, err
	}
	return c, c.create(ctx)
}

// Clusters returns the clusters, killed ones included.
func (s *Sandbox) Clusters() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.clusters)
}

// Witnesses returns the witnesses, killed ones included.
func (s *Sandbox) Witnesses() []*Witness {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.witnesses)
}

// Cluster returns the cluster of that name, or nil.
func (s *Sandbox) Cluster(name string) *Cluster {
	for _, c := range s.Clusters() {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Witness returns the witness of that name, or nil.
func (s *Sandbox) Witness(name string) *Witness {
	for _, w := range s.Witnesses() {
		if w.Name == name {
			return w
		}
	}
	return nil
}

// ApplyYAML applies the same manifests to every cluster that is not killed.
func (s *Sandbox) ApplyYAML(ctx context.Context, text string) error {
	for _, c := range s.live() {
		if err := c.ApplyYAML(ctx, text); err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
	}
	return nil
}

func (s *Sandbox) live() []*Cluster { return slices.DeleteFunc(s.Clusters(), (*Cluster).Killed) }

// WriteKubeconfig writes an administrator's context for each cluster. The first is current.
func (s *Sandbox) WriteKubeconfig(file string) error {
	contexts := map[string]*rest.Config{}
	for _, c := range s.Clusters() {
		contexts[c.Name] = c.Config
	}
	return controlplane.WriteKubeconfig(file, s.Clusters()[0].Name, contexts)
}

// Crashed reports each of Baton's processes that has exited by itself, and has
// not been killed or started since. Nothing restarts one.
func (s *Sandbox) Crashed() error {
	var crashes []error
	for _, c := range s.Clusters() {
		for _, r := range c.Replicas() {
			crashes = append(crashes, r.Gossip.crashed(), r.Webhook.crashed())
		}
	}
	for _, w := range s.Witnesses() {
		crashes = append(crashes, w.Gossip.crashed())
	}
	return errors.Join(crashes...)
}

// LogTails returns the last lines of the log of each process of Baton's, past and present.
func (s *Sandbox) LogTails(lines int) string {
	var out strings.Builder
	logs, _ := fs.Glob(os.DirFS(s.Dir), "*/*.log") // The pattern is well formed.
	for _, log := range logs {
		fmt.Fprintf(&out, "\n--- %s\n%s\n", log, host.Tail(filepath.Join(s.Dir, log), lines))
	}
	return out.String()
}
