package agent

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/plain"
)

const rereadFleet = 2 * time.Second

// Witness is a member that votes and runs nothing. It needs no Kubernetes.
type Witness struct {
	Lone
	config fleet.Witness
	file   *store.File
}

// NewWitness reads the witness's files and binds its port.
func NewWitness(config fleet.Witness, log *slog.Logger, metrics prometheus.Registerer) (*Witness, error) {
	f, err := fleet.ReadFile(config.FleetFile)
	if err != nil {
		return nil, err
	}
	w := &Witness{config: config, file: store.NewFile(config.StateFile)}
	w.Lone, err = NewLone(LoneConfig{Replica: "witness", Store: w.file, Now: clock.Now, Mesh: mesh.Config{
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
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return w.Lone.Run(ctx) })
	tasks.Go(func() error { return w.followFleet(ctx) })
	return tasks.Wait()
}

// Ready says whether the witness can vote.
func (w *Witness) Ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.speaking {
		return errors.Join(errors.New("the state file is not claimed"), w.storeError)
	}
	return w.storeError
}

// followFleet applies changes to the Fleet's file. A bad one changes nothing.
func (w *Witness) followFleet(ctx context.Context) error {
	complaint := ""
	for tick := time.Tick(rereadFleet); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		f, err := fleet.ReadFile(w.config.FleetFile)
		if err != nil && err.Error() != complaint {
			w.log.Error("keeping the last good Fleet", "error", plain.Text(err.Error()))
		}
		complaint = status.Text(err)
		w.update(func(clock.Time) {
			if err == nil && !reflect.DeepEqual(f.Spec, w.fleet.Spec) {
				w.log.Info("the Fleet changed")
				w.setFleet(f)
			}
		})
	}
}
