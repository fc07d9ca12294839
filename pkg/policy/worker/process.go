package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// replyTimeout ends the wait for a worker that gets no CPU, and so never reaches its limit on CPU time.
const replyTimeout = time.Minute

var (
	errDied    = errors.New("the worker process died")
	errTimeout = fmt.Errorf("the worker process did not answer in %s", replyTimeout)
)

// A process is the parent's side of one worker. One goroutine at a time uses it.
type process struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	replies *json.Decoder
	// stderr may be read once stop has returned.
	stderr prefixWriter
	// idleTimer belongs to the Pool.
	idleTimer *time.Timer
}

func start(nice int) (*process, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	w := &process{cmd: &exec.Cmd{
		Path: path, Args: []string{os.Args[0], workerFlag},
		// A worker uses one core. If the program has cgo, glibc would reserve 64 MiB of address space for each thread.
		Env: []string{"GOMAXPROCS=1", "MALLOC_ARENA_MAX=1"},
	}}
	w.cmd.Stderr = &w.stderr
	if w.stdin, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.replies = json.NewDecoder(stdout)
	return w, startNice(w.cmd, nice)
}

// call sends one request. After an error the process is gone.
func (w *process) call(ctx context.Context, request []byte) (reply envelope[json.RawMessage], err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout, errTimeout)
	defer cancel()
	cancelKill := context.AfterFunc(ctx, func() { _ = w.cmd.Process.Kill() }) // It fails only if the process has ended.
	if _, err = w.stdin.Write(append(request, '\n')); err == nil {
		err = w.replies.Decode(&reply)
	}
	if cancelKill() && err == nil {
		return reply, nil
	}
	w.stop()
	return reply, cmp.Or(context.Cause(ctx), w.causeOfDeath())
}

// stop kills the process and waits for it, so that its memory is free before another starts.
func (w *process) stop() {
	_ = w.cmd.Process.Kill() // It fails only if the process has ended.
	_ = w.cmd.Wait()         // The exit status is in ProcessState.
}

// outOfMemory matches what the Go runtime prints when the kernel refuses it memory. The last form is for builds with the race detector.
var outOfMemory = regexp.MustCompile(`out of memory|cannot allocate memory|too many address space collisions`)

func (w *process) causeOfDeath() error {
	firstLine, _, _ := strings.Cut(string(w.stderr), "\n")
	if limit, ok := strings.CutPrefix(firstLine, limitPrefix); ok {
		return &LimitError{limit}
	}
	if outOfMemory.Match(w.stderr) {
		return &LimitError{memoryLimitText}
	}
	return fmt.Errorf("%w (%s)", errDied, strings.TrimSuffix(fmt.Sprintf("%s: %s", w.cmd.ProcessState, firstLine), ": "))
}

// A prefixWriter keeps the first KiB that is written to it.
type prefixWriter []byte

func (w *prefixWriter) Write(text []byte) (int, error) {
	*w = append(*w, text[:min(len(text), 1<<10-len(*w))]...)
	return len(text), nil
}
