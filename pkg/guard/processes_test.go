package guard

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	selfPID  = 7
	emptyDir = "/var/lib/kubelet/pods/1f/volumes/kubernetes.io~empty-dir/"
	rootOnly = "900 800 0:60 / / ro,relatime - overlay overlay rw\n"
)

func mounting(root, mountPoint string) string {
	return rootOnly + "901 900 254:0 " + root + " " + mountPoint + " ro,relatime - ext4 /dev/vda rw\n"
}

var (
	guardMounts = mounting(emptyDir+"baton-guard", VolumePath)
	ourMounts   = mounting(emptyDir+"baton-guard/facts", FactsPath)
	theirMounts = mounting(emptyDir+"baton-guard-2/facts", FactsPath)
)

type fakeProcess struct {
	mounts, command string
	parent          int
	// forbidden makes every signal fail, and hidden leaves its files unreadable.
	forbidden, hidden, zombie bool
}

// A fakePod is a PID namespace, as /proc and kill show it to a guard.
type fakePod struct {
	processes map[int]fakeProcess
	// terminated lists the process that got each SIGTERM.
	terminated []int
}

func (f *fakePod) Open(name string) (fs.File, error) {
	files := fstest.MapFS{strconv.Itoa(selfPID) + "/mountinfo": {Data: []byte(guardMounts)}, "1/mountinfo": {Data: []byte(rootOnly)}}
	for pid, p := range f.processes {
		dir, state := strconv.Itoa(pid), "S"
		if files[dir] = (&fstest.MapFile{Mode: fs.ModeDir}); p.hidden {
			continue
		} else if p.zombie {
			state = "Z"
		}
		files[dir+"/stat"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d (a) b) %s %d%s 1 0", pid, state, p.parent, strings.Repeat(" 0", 15))}
		files[dir+"/mountinfo"] = &fstest.MapFile{Data: []byte(p.mounts)}
		files[dir+"/cmdline"] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(p.command+" ", " ", "\x00"))}
	}
	return files.Open(name)
}

func (f *fakePod) kill(pid int, signal syscall.Signal) error {
	switch p, found := f.processes[pid]; {
	case pid == -1:
		maps.DeleteFunc(f.processes, func(_ int, p fakeProcess) bool { return !p.forbidden })
	case !found:
		return syscall.ESRCH
	case p.forbidden:
		return syscall.EPERM
	case signal == syscall.SIGKILL:
		delete(f.processes, pid)
	case signal == syscall.SIGTERM:
		f.terminated = append(f.terminated, pid)
	}
	return nil
}

func (f *fakePod) table() processTable { return newProcessTable(f, selfPID, f.kill) }

// guard returns that of a pod which runs, and whose stop time of that length begins now.
func (f *fakePod) guard(t *testing.T, now clock.Time, stopTime time.Duration) *guard {
	c := Config{Dir: t.TempDir(), Grace: stopTime, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	g := newGuard(c, record{State: State{Started: true, Lease: contract.Lease{RunUntil: now, StopBy: now.Add(stopTime)}}}, f.table())
	t.Cleanup(g.writer.close)
	return g
}

func TestWhichProcessesKeepAPodFromBeingStopped(t *testing.T) {
	for name, c := range map[string]struct {
		process fakeProcess
		stopped bool
	}{
		"the application's":                           {fakeProcess{mounts: ourMounts}, false},
		"one that the guard may not signal":           {fakeProcess{mounts: ourMounts, forbidden: true}, false},
		"one that it may neither signal nor inspect":  {fakeProcess{hidden: true, forbidden: true}, false},
		"one that has changed its root and its user":  {fakeProcess{forbidden: true}, false},
		"one whose runtime names the volume opaquely": {fakeProcess{mounts: mounting(emptyDir+"a1/b2", FactsPath)}, false},
		"an application that is named like the guard": {fakeProcess{mounts: ourMounts, command: "/guard"}, false},
		"a late container that it may signal":         {fakeProcess{mounts: rootOnly}, false},
		"a late container that it may not signal":     {fakeProcess{mounts: rootOnly, forbidden: true}, true},
		"a zombie":      {fakeProcess{zombie: true}, true},
		"another guard": {fakeProcess{mounts: guardMounts}, true},
		"one behind another guard, with the same user":  {fakeProcess{mounts: theirMounts}, true},
		"one behind another guard, with a user its own": {fakeProcess{mounts: theirMounts, forbidden: true}, true},
	} {
		pod := fakePod{processes: map[int]fakeProcess{20: c.process}}
		if got := pod.table().stopped(); got != c.stopped {
			t.Errorf("with %s the pod counts as stopped: %t", name, got)
		}
	}
}

func TestAPodWhoseProcessesCannotBeListedIsNotStopped(t *testing.T) {
	if newProcessTable(os.DirFS(filepath.Join(t.TempDir(), "absent")), selfPID, new(fakePod).kill).stopped() {
		t.Error("the pod counts as stopped")
	}
}

func TestSIGTERMGoesOnceToTheFirstProcessOfEachOwnContainer(t *testing.T) {
	pod := fakePod{processes: map[int]fakeProcess{
		10: {mounts: guardMounts}, 20: {mounts: ourMounts, command: "tini"}, 21: {mounts: ourMounts, parent: 20}, 30: {mounts: theirMounts},
	}}
	g := pod.guard(t, at(0), grace)
	for now := time.Duration(0); now < grace; now += second {
		g.step(at(now))
	}
	if !slices.Equal(pod.terminated, []int{20}) {
		t.Errorf("SIGTERM went to %v", pod.terminated)
	}
}

func TestAGuardLeavesSIGTERMToTheKubeletAndKillsAtTheDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		hook  fakeProcess
		since time.Duration
	}{
		"its own hook, from before the lapse": {fakeProcess{mounts: guardMounts, command: "/guard " + PreStopCommand}, 0},
		"a hook that is being started":        {fakeProcess{mounts: guardMounts, command: "runc init"}, grace / 4},
		"the application's hook":              {fakeProcess{mounts: ourMounts, command: "drain"}, grace / 4},
	} {
		pod := fakePod{processes: map[int]fakeProcess{20: {mounts: ourMounts}}}
		g := pod.guard(t, at(0), grace)
		for now := time.Duration(0); now < grace; now += second {
			if now >= c.since {
				pod.processes[30] = c.hook
			}
			g.step(at(now))
		}
		if len(pod.terminated) > 0 || len(pod.processes) != 2 {
			t.Errorf("beside %s, SIGTERM went to %v, and %d processes are left", name, pod.terminated, len(pod.processes))
		}
		if g.step(at(grace)); len(pod.processes) > 0 {
			t.Errorf("beside %s, %d processes outlive the deadline", name, len(pod.processes))
		}
	}
}

func TestSIGTERMFollowsOnceAProbeHasExitedWhateverElseHasRestarted(t *testing.T) {
	pod := fakePod{processes: map[int]fakeProcess{20: {mounts: ourMounts}}}
	g := pod.guard(t, at(0), grace)
	g.step(at(0))
	pod.processes[30] = fakeProcess{mounts: ourMounts, command: "check"}
	pod.processes[40] = fakeProcess{mounts: guardMounts, command: "/guard --grace=30s"}
	pod.processes[50] = fakeProcess{mounts: rootOnly, command: "proxy", forbidden: true}
	g.step(at(grace / 2))
	delete(pod.processes, 30)
	if g.step(at(grace/2 + processPollInterval)); !slices.Equal(pod.terminated, []int{20}) {
		t.Errorf("SIGTERM went to %v", pod.terminated)
	}
}

func TestAContainerThatRestartedBetweenTwoLapsesIsNotTakenForAHook(t *testing.T) {
	pod := fakePod{processes: map[int]fakeProcess{20: {mounts: ourMounts}}}
	g := pod.guard(t, at(0), grace)
	g.step(at(0))
	g.State.ApplyAnswer(at(second), lease(1))
	g.step(at(second))
	pod.processes = map[int]fakeProcess{40: {mounts: ourMounts}}
	g.step(at(15 * second))
	if g.step(at(20 * second)); !slices.Equal(pod.terminated, []int{40}) {
		t.Errorf("SIGTERM went to %v", pod.terminated)
	}
}

func TestAGuardThatIsToldToExitStillKillsAtTheDeadline(t *testing.T) {
	pod := fakePod{processes: map[int]fakeProcess{20: {mounts: ourMounts}, 30: {mounts: rootOnly, forbidden: true}}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	pod.guard(t, clock.Now(), 300*ms).run(ctx)
	if _, alive := pod.processes[20]; alive {
		t.Error("the guard exited and left the application running")
	}
}

func TestAfterAStopItKillsOnlyOwnContainersThatHaveStarted(t *testing.T) {
	pod := fakePod{processes: map[int]fakeProcess{
		10: {mounts: guardMounts}, 20: {mounts: ourMounts}, 30: {mounts: theirMounts}, 40: {mounts: rootOnly, command: "runc init"},
	}}
	pod.table().killLateStarters()
	if left := slices.Sorted(maps.Keys(pod.processes)); !slices.Equal(left, []int{10, 30, 40}) {
		t.Errorf("%v are left", left)
	}
}

func TestAGuardWhoseProfileForbidsSignalsStartsNothing(t *testing.T) {
	child := func() *exec.Cmd { return exec.CommandContext(t.Context(), "true") }
	if err := checkSignals(child(), syscall.Kill); err != nil {
		t.Error(err)
	}
	denied := func(int, syscall.Signal) error { return syscall.EACCES }
	if err := checkSignals(child(), denied); err == nil || !strings.Contains(err.Error(), "forbids signals") {
		t.Errorf("got %v", err)
	}
}

func TestInstallReplacesAnEarlierCopyWithOneThatEveryUserMayRun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "guard")
	for range 2 {
		if err := Install(file); err != nil {
			t.Fatal(err)
		}
	}
	if got, self := must(os.Stat(file)), must(os.Stat(must(os.Executable()))); got.Size() != self.Size() || got.Mode() != 0o755 {
		t.Errorf("the copy has %d of %d bytes, and mode %v", got.Size(), self.Size(), got.Mode())
	}
}
