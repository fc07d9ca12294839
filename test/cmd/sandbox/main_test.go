package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/test/tools"
)

// shell runs commands in a directory of their own, with bin/ on PATH.
type shell struct {
	*testing.T
	dir, bin string
}

func newShell(t *testing.T) shell {
	root, err := tools.Root()
	if err != nil {
		t.Fatal(err)
	}
	return shell{t, t.TempDir(), filepath.Join(root, "bin")}
}

// expect checks whether a command succeeds, and that its output matches.
func (s shell) expect(command string, succeeds bool, pattern string) {
	s.Helper()
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", command)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PATH="+s.bin+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if (err == nil) != succeeds || !regexp.MustCompile(pattern).Match(out) {
		s.Fatalf("%s: %v, want success %t and output that matches %q:\n%s", command, err, succeeds, pattern, out)
	}
}

func TestFromUpToDown(t *testing.T) {
	s := newShell(t)
	s.expect("sandbox kill eu", false, "no sandbox is up")
	t.Cleanup(func() { s.expect("sandbox down", true, "^$") })
	s.expect("sandbox up", true, `eu +up +2/2 +0/0 +payments +Active +eu`)
	s.expect("sandbox up", false, "already up")
	s.expect(".sandbox/bin/kubectl --kubeconfig .sandbox/kubeconfig --context ap get failovergroups", true, `payments +eu +Standby`)

	s.expect("sandbox kill mars", false, "the clusters are eu, us and ap")
	s.expect("sandbox cut US", true, `us +cut off`)
	s.expect("sandbox heal", true, `us +up`)
	s.expect("sandbox stop-apiserver ap", true, `ap +no API server`)
	s.expect("sandbox start-apiserver ap", true, `ap +up`)
	s.expect("sandbox kill ap", true, `ap +killed`)
	s.expect("sandbox start ap", true, `ap +up +2/2`)

	if len(processesIn(t, s.dir)) == 0 {
		t.Fatal("ps shows none of the sandbox's processes")
	}
	s.expect("sandbox down && ls -A", true, "^$")
	if left := processesIn(t, s.dir); len(left) > 0 {
		t.Errorf("down left:\n%s", strings.Join(left, "\n"))
	}
}

func TestADirectoryThatNoSandboxMadeIsLeftAlone(t *testing.T) {
	s := newShell(t)
	s.expect("mkdir .sandbox && echo mine > .sandbox/notes && sandbox up", false, "files that no sandbox made")
	s.expect("sandbox down", false, "files that no sandbox made")
	s.expect("cat .sandbox/notes", true, "mine")
}

// processesIn returns the command lines that name a path in dir.
func processesIn(t *testing.T, dir string) []string {
	out, err := exec.CommandContext(t.Context(), "ps", "-A", "-ww", "-o", "args=").Output()
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(".*"+regexp.QuoteMeta(dir)+".*").FindAllString(string(out), -1)
}
