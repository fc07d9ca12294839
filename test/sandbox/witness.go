package sandbox

import (
	"context"
	"fmt"
	"os"

	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
)

// Witness is `gossip witness` on a host of its own.
type Witness struct {
	Member
	Gossip *Process
	// PagePort serves the status page.
	PagePort host.Port

	listen, socks host.Port
}

func (s *Sandbox) newWitness(name string) (w *Witness, err error) {
	w = &Witness{}
	if err := host.Claim(&w.listen, &w.socks, &w.PagePort); err != nil {
		return nil, err
	}
	backends := []network.Backend{{Endpoint: network.Endpoint(name), Addr: w.listen.Addr()}}
	if err := w.init(s, name, func() []network.Backend { return backends }); err != nil {
		return nil, err
	}
	if w.Gossip, err = w.newProcess(Gossip, w.file("")+"/"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.witnesses = append(s.witnesses, w)
	return w, nil
}

func (w *Witness) create(ctx context.Context) error {
	if _, err := w.sandbox.network.Proxy(w.socks.Addr(), w.Endpoint()); err != nil {
		return err
	}
	config := fmt.Appendf(nil, "version: 1\nlisten: %q\nidentityDir: %q\nstateFile: %q\nmetricsListen: %q\nmeshProxy: %q\nfleetFile: %q\n",
		w.listen.Addr(), w.IdentityDir(), w.StateFile(), w.Gossip.MetricsPort.Addr(), "socks5://"+w.socks.Addr(), w.file("fleet.yaml"))
	if err := os.WriteFile(w.file("config.yaml"), config, 0o600); err != nil {
		return err
	}
	w.Gossip.Args = []string{"witness", "--config=" + w.file("config.yaml"), "--page-listen=" + w.PagePort.Addr()}
	if err := w.ApplyFleet(w.sandbox.Fleet()); err != nil {
		return err
	}
	return w.Start(ctx)
}

// StateFile holds the witness's votes.
func (w *Witness) StateFile() string { return w.file("state") }

// Kill cuts the witness's power.
func (w *Witness) Kill() {
	w.powerOff()
	w.Gossip.Kill()
}

// Start starts the witness, unless it runs, and waits until it is ready.
func (w *Witness) Start(ctx context.Context) error {
	w.powerOn()
	if err := w.Gossip.Start(); err != nil {
		return err
	}
	return w.Gossip.AwaitReady(ctx)
}

// Upgrade restarts the witness with this checkout's program, as its service manager would.
func (w *Witness) Upgrade(ctx context.Context) error {
	if err := w.Gossip.Terminate(); err != nil {
		return err
	}
	w.checkout = w.sandbox.root
	w.Gossip.path = Gossip.in(w.checkout)
	return w.Start(ctx)
}
