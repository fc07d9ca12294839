package host

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The child's log is a FIFO, which reads as ended once the child is gone.
func TestAStoppedChildDiesWhenItsParentIsKilled(t *testing.T) {
	if fifo := os.Getenv("BATON_TEST_FIFO"); fifo != "" {
		signal.Ignore(syscall.SIGHUP) // Otherwise the kernel's hangup to an orphaned group would end the child.
		child, err := Start(fifo, "sleep", "600")
		must(t, err)
		child.Signal(syscall.SIGSTOP)
		fmt.Println(child.PID())
		time.Sleep(WaitTimeout)
		return
	}
	fifo := filepath.Join(t.TempDir(), "log")
	must(t, syscall.Mkfifo(fifo, 0o600))
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), "BATON_TEST_FIFO="+fifo)
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	log, err := os.Open(fifo)
	must(t, err)
	var child int
	_, err = fmt.Fscanln(out, &child)
	must(t, err)
	must(t, parent.Process.Kill())
	_ = parent.Wait()

	gone := make(chan error)
	go func() {
		_, err := io.ReadAll(log)
		gone <- err
	}()
	select {
	case err := <-gone:
		must(t, err)
	case <-time.After(20 * time.Second):
		_ = syscall.Kill(child, syscall.SIGKILL)
		t.Fatal("the child outlived its parent")
	}
}

func TestAClaimedPortIsNotGivenOutAgainThoughNothingListens(t *testing.T) {
	var port Port
	must(t, Claim(&port))
	if claim(int(port)) == nil {
		t.Errorf("port %d was claimed twice", port)
	}
}
