//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The worker's handler does what the request names, and replies with its process ID unless it has more to say.
func TestMain(m *testing.M) {
	var kept [][]byte
	Serve(func(request string, allow func(time.Duration)) string {
		allow(time.Hour)
		switch request {
		case "spin":
			allow(20 * time.Millisecond)
			for n := 0; n >= 0; n++ {
				kept = nil
			}
		case "sleep":
			allow(20 * time.Millisecond)
			time.Sleep(300 * time.Millisecond)
		case "hold too much":
			kept = append(kept, make([]byte, memoryLimit))
			time.Sleep(time.Hour)
		case "recurse":
			return fmt.Sprint(recurse(0))
		case "grow":
			kept = append(kept, make([]byte, retireAbove))
		case "map unseen":
			_, err := syscall.Mmap(-1, 0, 2*addressSpaceGrowth*raceFactor, syscall.PROT_NONE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
			return fmt.Sprint(err)
		case "hang":
			time.Sleep(time.Hour)
		case "exit":
			exitOn(errors.New("a defect"))
		}
		return strconv.Itoa(os.Getpid())
	})
	m.Run()
}

// recurse fills the stack until the process ends.
func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

func newPool(t *testing.T) *Pool[string, string] {
	t.Parallel()
	p := NewPool[string, string](0)
	t.Cleanup(p.Close)
	return p
}

func pidOf(t *testing.T, p *Pool[string, string], request string) int {
	t.Helper()
	reply, err := p.Call(t.Context(), request)
	pid, _ := strconv.Atoi(reply)
	if err != nil || pid <= 0 {
		t.Fatalf("%s: got %q, %v", request, reply, err)
	}
	return pid
}

func isGone(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func TestARequestThatEndsItsWorkerGetsTheCause(t *testing.T) {
	p := newPool(t)
	for request, want := range map[string]string{
		"spin":          "it needs more than the limit of 20ms of CPU time",
		"hold too much": "it needs more than the limit of 192 MiB of memory",
		"recurse":       "it needs more than the limit of 192 MiB of memory",
		"exit":          "the worker process died (exit status 1: a defect)",
	} {
		before := pidOf(t, p, "")
		if _, err := p.Call(t.Context(), request); fmt.Sprint(err) != want || !isGone(before) {
			t.Errorf("%s: got %v, want %s and the worker gone", request, err, want)
		}
	}
}

func TestTheKernelRefusesMemoryThatTheWatchdogDoesNotSee(t *testing.T) {
	if reply, err := newPool(t).Call(t.Context(), "map unseen"); reply != syscall.ENOMEM.Error() {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestTimeWithoutTheCPUDoesNotCount(t *testing.T) {
	pidOf(t, newPool(t), "sleep")
	w := watchdog{allowed: time.Second}
	if err := w.check(time.Hour, 0); err != nil {
		t.Errorf("one jump of the CPU clock gives: %v", err)
	}
}

func TestAWorkerIsReusedUntilItIsKilledOrHasGrown(t *testing.T) {
	p := newPool(t)
	first := pidOf(t, p, "")
	if pidOf(t, p, "") != first {
		t.Error("the worker was not reused")
	}
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if grown := pidOf(t, p, "grow"); !isGone(grown) {
		t.Error("a worker that has grown is kept")
	}
}

func TestAnIdleWorkerStopsUnlessItIsKept(t *testing.T) {
	p := newPool(t)
	p.idleTimeout = time.Millisecond
	p.KeepOne(true)
	pid := pidOf(t, p, "")
	if pidOf(t, p, "sleep") != pid {
		t.Error("the last worker was not kept")
	}
	p.KeepOne(false)
	for deadline := time.Now().Add(time.Minute); !isGone(pid); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the worker still runs")
		}
	}
}

func TestAPoolHasAtMostMaxWorkers(t *testing.T) {
	p := newPool(t)
	var callers sync.WaitGroup
	for range 2 * MaxWorkers {
		callers.Go(func() {
			if _, err := p.Call(t.Context(), "sleep"); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); len(p.idle) > MaxWorkers {
		t.Errorf("it has %d", len(p.idle))
	}
}

func TestCancellingACallKillsItsWorker(t *testing.T) {
	p := newPool(t)
	pid := pidOf(t, p, "")
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	// The call may be cancelled before it has a worker, which then stays idle.
	if _, err := p.Call(ctx, "hang"); !errors.Is(err, context.Canceled) || !isGone(pid) && len(p.idle) == 0 {
		t.Errorf("got %v, or the worker still runs", err)
	}
}

func TestABusyWorkerIsNiceAndEndsWithItsParent(t *testing.T) {
	t.Parallel()
	w, err := start(19)
	if err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = w.cmd.Process.Kill() }).Stop()
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", w.cmd.Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, id); 20-priority != 19 {
			t.Errorf("thread %d has the nice value %d: %v", id, 20-priority, err)
		}
	}
	fmt.Fprintln(w.stdin, `"hang"`)
	w.stdin.Close() // The kernel does this when the parent ends.
	if err := w.cmd.Wait(); !strings.Contains(fmt.Sprint(err), "exit status 1") {
		t.Errorf("got %v", err)
	}
}
