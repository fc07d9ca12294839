package manifests

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/test/tools"
)

func witnessUnit(t *testing.T) string {
	text, err := os.ReadFile("../../manifests/witness/baton-witness.service")
	must(t, err)
	return string(text)
}

func TestSystemdFindsNoFaultInTheWitnessUnit(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has systemd")
	}
	analyze := tools.Optional(t, "systemd-analyze")
	// It only warns of an unknown key or value, so whatever it prints is a fault.
	faults := func(unit string) string {
		file := filepath.Join(t.TempDir(), "baton-witness.service")
		must(t, os.WriteFile(file, []byte(strings.Replace(unit, "/usr/local/bin/gossip", analyze, 1)), 0o644)) // The program must exist.
		out, err := exec.CommandContext(t.Context(), analyze, "verify", "--recursive-errors=no", file).CombinedOutput()
		if err != nil {
			return string(out) + err.Error()
		}
		return string(out)
	}
	if out := faults(witnessUnit(t)); out != "" {
		t.Error(out)
	}
	if out := faults(strings.Replace(witnessUnit(t), "Restart=always", "Restart=alwys", 1)); !strings.Contains(out, "alwys") {
		t.Errorf("a misspelt value gives %q", out)
	}
}

func TestTheWitnessKeepsItsVotesWhereItsUnitLetsItWrite(t *testing.T) {
	config, err := fleet.ReadWitness("../../manifests/witness/witness.yaml")
	must(t, err)
	if want := "\nStateDirectory=" + strings.TrimPrefix(path.Dir(config.StateFile), "/var/lib/") + "\n"; !strings.Contains(witnessUnit(t), want) {
		t.Errorf("the unit lacks %q", want)
	}
}
