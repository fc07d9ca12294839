package guard

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
)

// Where things are mounted.
const (
	// MountPath holds all that a guard's container mounts. It is unlikely to hide anything in an application's image.
	MountPath = "/baton-guard"
	// VolumePath is the guard's own volume, and PodPath holds OptOutFile.
	VolumePath = MountPath + "/state"
	PodPath    = MountPath + "/pod"
	OptOutFile = "guard"
	// BinPath holds InstalledProgram, for a guard that runs in the application's image.
	BinPath          = MountPath + "/bin"
	InstalledProgram = BinPath + "/guard"
	// FactsPath is in the application's containers.
	FactsPath = "/baton.dev"
)

const (
	// lookEvery is the time between looks at the processes, from a lapse on.
	lookEvery = 100 * time.Millisecond
	// A disarmed guard that gets no answer for idleAfter asks only that often.
	idleAfter = 10 * time.Second
)

// Config is what a guard needs.
type Config struct {
	Group string
	// Address is the Service at which gossip answers, as ip:port.
	Address string
	Key     *ecdsa.PublicKey
	// Grace is the pod's termination grace.
	Grace time.Duration
	// Dir is the guard's volume, and OptOutFile holds the pod's annotation baton.dev/guard.
	Dir, OptOutFile string
	Log             *slog.Logger
}

func (c Config) volume() volume { return volume(c.Dir) }

// Run guards the pod until it has stopped the application, and then says why.
// The process must then exit, so that the kubelet runs its startup probe again,
// which is how a waiting guard shows its reason.
//
// Once ctx has ended, Run returns as soon as the application has exited. A kubelet
// whose grace has run out signals all containers together, and the deadline still holds.
func Run(ctx context.Context, c Config) (stopped string, err error) {
	boot, err := bootID()
	if err != nil {
		return "", err
	}
	processes, err := podProcesses()
	if err != nil {
		return "", err
	}
	g := newGuard(c, c.volume().load(boot), processes)
	defer g.scribe.close()
	if !g.State.Started {
		if err := checkSignals(exec.CommandContext(ctx, os.Args[0], ProbeCommand), processes.kill); err != nil {
			return "", err
		}
	}
	return g.run(ctx), nil
}

type guard struct {
	Config
	record
	processes processTable
	asker     *asker
	scribe    *scribe
	// heard is when the last answer was asked for, and asked when the last question left.
	heard, asked clock.Time
	// stop is the one in progress, or zero.
	stop stop
}

// A stop is what a guard remembers while it stops the application once.
type stop struct {
	// firstPIDs are those that the runtime had started when the guard saw the lease end.
	firstPIDs map[int]bool
	// cause is Why as it was when SIGTERM was due.
	cause string
	// owesSIGTERM says that SIGTERM is due, and has so far been left to the kubelet.
	owesSIGTERM bool
	// signalled says that the guard found something to send SIGTERM to.
	signalled bool
	// reported says that a process out of reach has been logged.
	reported bool
}

func newGuard(c Config, r record, processes processTable) *guard {
	r.Why = "the guard has only just started"
	return &guard{Config: c, record: r, processes: processes, asker: newAsker(c.Group, c.Key), scribe: newScribe(c), heard: clock.Now()}
}

func (g *guard) run(ctx context.Context) (stopped string) {
	for timer, done := time.NewTimer(0), ctx.Done(); ; {
		select {
		case <-done:
			done = nil
		case r := <-g.asker.replies:
			g.hear(r)
		case <-timer.C:
		}
		if ctx.Err() != nil && !g.processes.applicationRuns() {
			return ""
		}
		next, gone := g.step(clock.Now())
		if gone && g.stop.signalled {
			return g.stop.cause
		} else if gone { // Some kubelets never probe a sidecar again that restarts before a Job's container has run.
			g.stop = stop{}
		}
		if ctx.Err() != nil {
			next = min(next, clock.Now().Add(lookEvery))
		}
		timer.Reset(next.Sub(clock.Now()))
	}
}

func (g *guard) hear(r reply) {
	g.asker.keep(r)
	switch {
	case r.err == nil:
		armed := !g.State.Disarmed
		g.State.Hear(r.asked, r.answer)
		g.heard, g.Cluster, g.Replicas = max(g.heard, r.asked), r.answer.Cluster, r.answer.Replicas
		g.Why = fmt.Sprintf("cluster %s may not run group %s: %s", g.Cluster, g.Group, r.answer.Reason)
		if armed == g.State.Disarmed {
			g.Log.Info("the group's pin has changed", "disarmed", g.State.Disarmed)
		}
	case errors.Is(r.err, wire.ErrBadSignature):
		g.Why = "its answers are not signed with the key that the pod was given; if Baton was installed again, delete the pod"
	case r.asked.Sub(g.heard) > Round:
		g.Why = fmt.Sprintf("Baton does not answer at %s/UDP; check that it runs, and that no NetworkPolicy blocks this pod. "+
			"If Baton is gone for good, annotate the pod with baton.dev/guard=false", g.Address)
	}
}

func (g *guard) step(now clock.Time) (next clock.Time, gone bool) {
	s := &g.State
	if !s.Released && g.scribe.released.Load() {
		s.Released = true
		g.Log.Info("released by the pod's annotation")
	}
	started := s.Started
	orders := s.Step(now, g.Grace)
	g.signal(orders)
	switch {
	case s.Started && !started:
		g.Log.Info("the application may run", "cluster", g.Cluster, "group", g.Group, "term", s.Claim.Term)
	case s.Stopping() && g.stop.cause == "":
		g.stop.cause = g.Why
		g.Log.Warn("stopping the application", "cause", g.Why)
	case s.Stopping():
		gone = g.processes.stopped() && g.scribe.shut.Load() && s.Gone(now)
	}
	g.scribe.give(page{g.record, orders.Open})

	pause := s.Pause(now)
	if s.Released || s.Disarmed && now.Sub(g.heard) > idleAfter {
		pause = idleAfter
	}
	if g.asked == 0 || now.Sub(g.asked) >= pause {
		g.asked = now
		g.asker.ask(append([]string{g.Address}, g.Replicas...))
	}
	next = g.asked.Add(pause)
	if s.LapsedAt != 0 || s.Stopped {
		next = now.Add(lookEvery)
	}
	if orders.Next != 0 {
		next = min(next, orders.Next)
	}
	return next, gone
}

// signal leaves SIGTERM to a kubelet that is stopping the pod, as only the kubelet
// can run preStop hooks and knows each image's STOPSIGNAL. SIGKILL waits for nothing.
func (g *guard) signal(orders Orders) {
	if orders.Open {
		g.stop = stop{}
	} else if g.State.LapsedAt != 0 && g.stop.firstPIDs == nil {
		g.stop.firstPIDs = g.processes.firstPIDs()
	}
	g.stop.owesSIGTERM = g.stop.owesSIGTERM || orders.Terminate
	if g.stop.owesSIGTERM && !g.processes.kubeletMayBeStopping(g.stop.firstPIDs) {
		g.stop.owesSIGTERM, g.stop.signalled = false, g.processes.terminate()
	}
	if orders.Sweep {
		g.processes.sweep()
	}
	if orders.Kill {
		g.processes.killAll()
		if !g.stop.reported && g.processes.outOfReach() {
			g.stop.reported = true
			g.Log.Error("cannot stop the application: one of its processes has changed to a user or a profile that the guard may not signal")
		}
	}
}
