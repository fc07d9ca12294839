package guard

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A processTable finds and signals the other processes in the pod's PID namespace.
type processTable struct {
	proc fs.FS
	self int
	// volume is the root of this guard's volume, as mount tables name it.
	volume string
	// kill is syscall.Kill.
	kill func(pid int, signal syscall.Signal) error
}

type process struct {
	pid int
	// first says that the runtime started the process, so that its parent is outside the pod.
	first bool
}

// podProcesses fails unless the runtime started this process, and not as PID 1.
// Anywhere else the visible processes are not just the pod's.
func podProcesses() (processTable, error) {
	if os.Getppid() != 0 || os.Getpid() == 1 {
		return processTable{}, errors.New("the guard signals every process that it can see, so it runs only in a pod with shareProcessNamespace")
	}
	return newProcessTable(os.DirFS("/proc"), os.Getpid(), syscall.Kill), nil
}

func newProcessTable(proc fs.FS, self int, kill func(int, syscall.Signal) error) processTable {
	t := processTable{proc: proc, self: self, kill: kill}
	t.volume = mountRoots(t.read(self, "mountinfo"))[VolumePath]
	return t
}

// read returns nothing if the process has gone, or may not be inspected.
func (t processTable) read(pid int, file string) []byte {
	data, _ := fs.ReadFile(t.proc, strconv.Itoa(pid)+"/"+file)
	return data
}

// all leaves out the pause process and zombies. If /proc cannot be listed it
// yields one process with no PID, so that no caller takes the pod for empty.
func (t processTable) all() iter.Seq[process] {
	return func(yield func(process) bool) {
		entries, err := fs.ReadDir(t.proc, ".")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || pid == 1 || pid == t.self || errors.Is(t.kill(pid, 0), syscall.ESRCH) {
				continue
			}
			// These fields follow the command's name, which may hold anything.
			const state, parent, threads = 0, 1, 17
			stat := t.read(pid, "stat")
			fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
			known := len(fields) > threads
			if known && string(fields[state]) == "Z" && string(fields[threads]) == "1" {
				continue
			}
			if !yield(process{pid, known && string(fields[parent]) == "0"}) {
				return
			}
		}
		if err != nil {
			yield(process{})
		}
	}
}

func (t processTable) has(match func(process) bool) bool {
	for p := range t.all() {
		if match(p) {
			return true
		}
	}
	return false
}

func (t processTable) role(p process) role { return roleOf(t.read(p.pid, "mountinfo"), t.volume) }

// signal says whether the signal was sent. Signal 0 only tests for permission.
func (t processTable) signal(p process, signal syscall.Signal) bool {
	return p.pid > 0 && t.kill(p.pid, signal) == nil
}

// isTarget says whether this guard has to stop a process. It has to stop those
// of its own containers even if it cannot signal them.
func (t processTable) isTarget(p process) bool {
	role := t.role(p)
	return role == ownContainer || role == ungatedContainer && t.signal(p, 0)
}

// stopped says that nothing is left for this guard to stop.
func (t processTable) stopped() bool { return !t.has(t.isTarget) }

// applicationRuns says that a container behind this guard's gate has a process.
func (t processTable) applicationRuns() bool {
	return t.has(func(p process) bool { return t.role(p) == ownContainer })
}

// hasUnsignallable says that a container behind this guard's gate has a process that the guard may not signal.
func (t processTable) hasUnsignallable() bool {
	return t.has(func(p process) bool {
		return p.pid > 0 && errors.Is(t.kill(p.pid, 0), fs.ErrPermission) && t.role(p) == ownContainer
	})
}

// starting says that the runtime has yet to turn the process into a program.
func (t processTable) starting(p process) bool {
	return t.commandEnds(p, "runc\x00init")
}

func (t processTable) commandEnds(p process, suffix string) bool {
	return bytes.HasSuffix(t.read(p.pid, "cmdline"), []byte(suffix+"\x00"))
}

// firstPIDs returns those of the processes that the runtime started.
func (t processTable) firstPIDs() map[int]bool {
	pids := map[int]bool{}
	for p := range t.all() {
		if p.first {
			pids[p.pid] = true
		}
	}
	return pids
}

// kubeletMayBeStopping says that a guard's preStop hook runs, or a command that may be another
// hook: one that the runtime has begun since the earlier PIDs were taken. The runtime starts a
// pod's hooks one after another, and on a busy node each is visible for seconds before it runs.
// A probe looks the same, but soon exits.
func (t processTable) kubeletMayBeStopping(earlier map[int]bool) bool {
	return t.has(func(p process) bool {
		if !p.first {
			return false
		}
		role, fresh := t.role(p), !earlier[p.pid]
		if role == guardContainer { // A guard that restarts is no hook, and nor is a container that no gate holds back.
			return fresh && t.starting(p) || t.commandEnds(p, PreStopCommand)
		}
		return fresh && role != ungatedContainer
	})
}

// terminate sends SIGTERM to each container's first process, as the kubelet would.
// It says whether there was anything to stop.
func (t processTable) terminate() (found bool) {
	for p := range t.all() {
		if !t.isTarget(p) {
			continue
		}
		if found = true; p.first {
			t.signal(p, syscall.SIGTERM)
		}
	}
	return found
}

// killLateStarters kills a container that has started since the pod was stopped.
func (t processTable) killLateStarters() {
	for p := range t.all() {
		if t.isTarget(p) && !t.starting(p) {
			t.signal(p, syscall.SIGKILL)
		}
	}
}

// killAll reaches every process at once, so that none escapes by forking.
func (t processTable) killAll() { _ = t.kill(-1, syscall.SIGKILL) }

// checkSignals starts a child that would exit by itself, and kills it. The child has the
// application's AppArmor and SELinux profiles, as the guard has, and those may forbid signals.
func checkSignals(child *exec.Cmd, kill func(int, syscall.Signal) error) error {
	if err := child.Start(); err != nil {
		return err
	}
	err := kill(child.Process.Pid, syscall.SIGKILL)
	_ = child.Wait() // It reports the kill.
	if err != nil {
		return fmt.Errorf("the pod's AppArmor or SELinux profile forbids signals, so the guard could not stop the application: %w", err)
	}
	return nil
}
