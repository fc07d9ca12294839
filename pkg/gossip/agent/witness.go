package agent

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/plain"
)

const fleetPollInterval = 2 * time.Second

// Witness is a fleet member that votes on which cluster may run each group, and runs no workloads itself.
// It gives two clusters a third vote, and needs no Kubernetes.
type Witness struct {
	Standalone
	config fleet.Witness
	file   *store.File
	// lastFleetError is used by reloadFleet alone, to log each error once.
	lastFleetError string
}

// NewWitness reads the witness's files and binds its port.
func NewWitness(config fleet.Witness, log *slog.Logger, metrics prometheus.Registerer) (*Witness, error) {
	f, err := fleet.ReadFile(config.FleetFile)
	if err != nil {
		return nil, err
	}
	w := &Witness{config: config, file: store.NewFile(config.StateFile)}
	w.Standalone, err = NewStandalone(StandaloneConfig{Replica: "witness", Store: w.file, Now: clock.Now, Mesh: mesh.Config{
		IdentityDir: config.IdentityDir, Listen: config.Listen, Proxy: config.MeshProxy, Logger: log, Registerer: metrics,
	}})
	if err != nil {
		return nil, err
	}
	w.SetFleet(f)
	return w, metrics.Register(status.Collector(func() (status.Fleet, []status.Group) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.fleetStatus(), nil
	}))
}

// Run votes until ctx ends. It fails at once if the state file is damaged or in use.
func (w *Witness) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, w.file.Close()) }()
	ctx, cancel := context.WithCancel(ctx)
	var polling wait.Group
	defer polling.Wait()
	defer cancel()
	polling.Start(func() { wait.UntilWithContext(ctx, w.reloadFleet, fleetPollInterval) })
	return w.Standalone.Run(ctx)
}

// Ready reports whether the witness can vote.
func (w *Witness) Ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.member.Leading() { // A witness has one replica, which leads once it has locked the state file.
		return errors.Join(errors.New("the state file is not claimed"), w.storeError)
	}
	return w.storeError
}

// reloadFleet applies a change to the Fleet's file. A bad file changes nothing.
func (w *Witness) reloadFleet(context.Context) {
	f, err := fleet.ReadFile(w.config.FleetFile)
	if err != nil && err.Error() != w.lastFleetError {
		w.log.Error("keeping the last good Fleet", "error", plain.Text(err.Error()))
	}
	w.lastFleetError = status.ErrorText(err)
	w.update(func(clock.Time) {
		if err == nil && !reflect.DeepEqual(f.Spec, w.fleet.Spec) {
			w.log.Info("the Fleet changed")
			w.setFleet(f)
		}
	})
}
