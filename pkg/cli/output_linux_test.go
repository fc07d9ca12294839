package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/view"
)

func TestATerminalGetsColourUnlessNoColorIsSet(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	coloured := func() bool {
		s := newScreen(terminal)
		s.line(view.Failure, "down")
		return strings.Contains(s.String(), "\x1b[31mdown")
	}
	t.Setenv("TERM", "xterm")
	if t.Setenv("NO_COLOR", "1"); coloured() {
		t.Error("NO_COLOR is ignored")
	}
	if err := os.Unsetenv("NO_COLOR"); err != nil || !coloured() {
		t.Error("a terminal gets no colour", err)
	}
}
