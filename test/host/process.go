// Package host shares one machine between the servers of many tests and
// sandboxes: Claim hands out loopback ports that cannot collide, Start runs a
// process that cannot outlive this one, and Wait polls for a condition.
package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A reaper leads the process group of every child. When this process ends,
// however that happens, the pipe closes and the reaper kills its group.
// Unlike a parent-death signal, this works on macOS too.
type reaper struct {
	cmd  *exec.Cmd
	pipe io.Closer // held so that the garbage collector does not close it
}

var startReaper = sync.OnceValues(func() (reaper, error) {
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", `trap '' HUP; read line; kill -s KILL 0`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return reaper{}, err
	}
	if err := cmd.Start(); err != nil {
		return reaper{}, err
	}
	return reaper{cmd: cmd, pipe: pipe}, nil
})

// Shutdown kills every child and waits for the reaper, so that no process is
// left even for a moment after this one. Nothing can be started afterwards.
func Shutdown() {
	if r, err := startReaper(); err == nil {
		r.pipe.Close()
		_ = r.cmd.Wait() // It always dies of its own signal.
	}
}

// Process is a child process. A nil one counts as not running.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs a program and appends its output to the file log.
func Start(log, program string, args ...string) (*Process, error) {
	forking.Lock()
	defer forking.Unlock()
	r, err := startReaper()
	if err != nil {
		return nil, err
	}
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: r.cmd.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState holds the outcome.
		close(p.done)
	}()
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig syscall.Signal) {
	if p != nil {
		_ = p.cmd.Process.Signal(sig) // It fails only once the process is gone.
	}
}

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
}

// Terminate sends SIGTERM, and kills the process if it outlasts the grace.
// It returns an error unless the process then exits with status 0.
func (p *Process) Terminate(grace time.Duration) error {
	if !p.Running() {
		return nil
	}
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
	if p.cmd.ProcessState.Success() {
		return nil
	}
	return p.exited()
}

// Exited says how the process ended. It is nil while it runs, and for a nil Process.
func (p *Process) Exited() error {
	if p == nil || p.Running() {
		return nil
	}
	return p.exited()
}

func (p *Process) exited() error {
	return fmt.Errorf("%s ended (%s); the end of %s:\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, p.log, Tail(p.log, 20))
}

// Await polls until ready returns nil. It gives up at once if the process exits.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	if p == nil {
		return errors.New("the process was never started")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := Wait(ctx, p.log, ready)
	if !p.Running() {
		return p.exited()
	}
	return err
}

// WaitTimeout bounds a Wait. It is long because the machine may be loaded.
const WaitTimeout = 3 * time.Minute

// Wait polls until check returns nil. If it gives up, its error includes check's last one.
func Wait(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, WaitTimeout)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, last)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a file, or why it cannot be read.
func Tail(file string, lines int) string {
	data, err := os.ReadFile(file)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
