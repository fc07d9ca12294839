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
	// processPollInterval is the time between scans of the pod's processes, once the lease has run out.
	processPollInterval = 100 * time.Millisecond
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
	defer g.writer.close()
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
	client    *client
	writer    *stateWriter
	// answeredAt is when the last question that got an answer was sent. askedAt is when the last question was sent.
	answeredAt, askedAt clock.Time
	// stop is zero unless the application is being stopped.
	stop stopProgress
}

// A stopProgress is what a guard remembers while it stops the application once.
type stopProgress struct {
	// firstPIDs are those that the runtime had started when the guard saw the lease end.
	firstPIDs map[int]bool
	// cause is Why as it was when SIGTERM was due.
	cause string
	// sigtermPending says that SIGTERM is due, and has so far been left to the kubelet.
	sigtermPending bool
	// signalled says that the guard found something to send SIGTERM to.
	signalled bool
	// reported says that a process which the guard may not signal has been logged.
	reported bool
}

func newGuard(c Config, r record, processes processTable) *guard {
	r.Why = "the guard has only just started"
	return &guard{Config: c, record: r, processes: processes, client: newClient(c.Group, c.Key), writer: newStateWriter(c), answeredAt: clock.Now()}
}

func (g *guard) run(ctx context.Context) (stopped string) {
	for timer, done := time.NewTimer(0), ctx.Done(); ; {
		select {
		case <-done:
			done = nil
		case r := <-g.client.replies:
			g.handleReply(r)
		case <-timer.C:
		}
		if ctx.Err() != nil && !g.processes.applicationRuns() {
			return ""
		}
		next, gone := g.step(clock.Now())
		if gone && g.stop.signalled {
			return g.stop.cause
		} else if gone { // Some kubelets never probe a sidecar again that restarts before a Job's container has run.
			g.stop = stopProgress{}
		}
		if ctx.Err() != nil {
			next = min(next, clock.Now().Add(processPollInterval))
		}
		timer.Reset(next.Sub(clock.Now()))
	}
}

func (g *guard) handleReply(r reply) {
	g.client.recycle(r)
	switch {
	case r.err == nil:
		armed := !g.State.Disarmed
		g.State.ApplyAnswer(r.asked, r.answer)
		g.answeredAt, g.Cluster, g.Replicas = max(g.answeredAt, r.asked), r.answer.Cluster, r.answer.Replicas
		g.Why = fmt.Sprintf("cluster %s may not run group %s: %s", g.Cluster, g.Group, r.answer.Reason)
		if armed == g.State.Disarmed {
			g.Log.Info("the group's pin has changed", "disarmed", g.State.Disarmed)
		}
	case errors.Is(r.err, wire.ErrBadSignature):
		g.Why = "its answers are not signed with the key that the pod was given; if Baton was installed again, delete the pod"
	case r.asked.Sub(g.answeredAt) > QuestionInterval:
		g.Why = fmt.Sprintf("Baton does not answer at %s/UDP; check that it runs, and that no NetworkPolicy blocks this pod. "+
			"If Baton is gone for good, annotate the pod with baton.dev/guard=false", g.Address)
	}
}

func (g *guard) step(now clock.Time) (next clock.Time, gone bool) {
	s := &g.State
	if !s.Released && g.writer.released.Load() {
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
		gone = g.processes.stopped() && g.writer.gateClosed.Load() && s.Gone(now)
	}
	g.writer.submit(stateUpdate{g.record, orders.Open})

	pause := s.NextQuestionIn(now)
	if s.Released || s.Disarmed && now.Sub(g.answeredAt) > idleAfter {
		pause = idleAfter
	}
	if g.askedAt == 0 || now.Sub(g.askedAt) >= pause {
		g.askedAt = now
		g.client.ask(append([]string{g.Address}, g.Replicas...))
	}
	next = g.askedAt.Add(pause)
	if s.LapsedAt != 0 || s.Stopped {
		next = now.Add(processPollInterval)
	}
	if orders.Next != 0 {
		next = min(next, orders.Next)
	}
	return next, gone
}

// signal leaves SIGTERM to a kubelet that is stopping the pod, as only the kubelet
// can run preStop hooks and knows each image's STOPSIGNAL. SIGKILL waits for nothing.
func (g *guard) signal(orders Actions) {
	if orders.Open {
		g.stop = stopProgress{}
	} else if g.State.LapsedAt != 0 && g.stop.firstPIDs == nil {
		g.stop.firstPIDs = g.processes.firstPIDs()
	}
	g.stop.sigtermPending = g.stop.sigtermPending || orders.Terminate
	if g.stop.sigtermPending && !g.processes.kubeletMayBeStopping(g.stop.firstPIDs) {
		g.stop.sigtermPending, g.stop.signalled = false, g.processes.terminate()
	}
	if orders.KillLateStarters {
		g.processes.killLateStarters()
	}
	if orders.Kill {
		g.processes.killAll()
		if !g.stop.reported && g.processes.hasUnsignallable() {
			g.stop.reported = true
			g.Log.Error("cannot stop the application: one of its processes has changed to a user or a profile that the guard may not signal")
		}
	}
}
