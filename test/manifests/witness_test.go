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

// The script runs with its system paths moved into a temporary folder, and with stand-ins for the programs that need root.
func TestTheWitnessScriptInstallsAndUpgrades(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script needs GNU install")
	}
	root, home, bin := t.TempDir(), t.TempDir(), t.TempDir()
	write := func(dir, name, text string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	script, err := os.ReadFile("../../manifests/witness/install.sh")
	must(t, err)
	write(home, "install.sh", strings.NewReplacer(" /etc/", " "+root+"/etc/", " /usr/", " "+root+"/usr/", " -o baton", "").Replace(string(script)))
	write(bin, "id", "#!/bin/sh\nexit 1")
	for _, program := range []string{"useradd", "systemctl"} {
		write(bin, program, "#!/bin/sh\necho "+program+" \"$@\"")
	}
	wantRun := func(succeeds bool, parts ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "sh", filepath.Join(home, "install.sh"))
		cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		for _, part := range parts {
			if (err == nil) != succeeds || !strings.Contains(string(out), part) {
				t.Fatalf("want success %t and %q, got %v:\n%s", succeeds, part, err, out)
			}
		}
	}
	wantFile := func(name, text string, mode os.FileMode) {
		t.Helper()
		info, err := os.Stat(filepath.Join(root, name))
		must(t, err)
		if got, _ := os.ReadFile(filepath.Join(root, name)); string(got) != text || info.Mode() != mode {
			t.Errorf("%s holds %q with mode %s, want %q with %s", name, got, info.Mode(), text, mode)
		}
	}

	for _, name := range []string{"gossip", "fleet.yaml", "witness.yaml", "baton-witness.service", "identity/tls.key", "identity/tls.crt"} {
		wantRun(false, "Copy "+name+" to")
		write(home, name, name)
	}
	if entries, _ := os.ReadDir(root); len(entries) > 0 {
		t.Errorf("a refused run wrote %v", entries)
	}
	wantRun(true, "useradd --system", "systemctl enable baton-witness", "systemctl restart baton-witness")
	wantFile("usr/local/bin/gossip", "gossip", 0o755)
	wantFile("etc/baton/fleet.yaml", "fleet.yaml", 0o644)
	wantFile("etc/systemd/system/baton-witness.service", "baton-witness.service", 0o644)
	if _, err := os.Stat(filepath.Join(home, "identity")); err == nil {
		t.Error("the copy of the key is left in the home folder")
	}

	write(home, "gossip", "next")
	write(root, "etc/baton/witness.yaml", "edited")
	wantRun(true, "Kept the earlier "+root+"/etc/baton/witness.yaml", "systemctl restart baton-witness")
	wantFile("usr/local/bin/gossip", "next", 0o755)
	wantFile("etc/baton/witness.yaml", "witness.yaml", 0o644)
	wantFile("etc/baton/witness.yaml.old", "edited", 0o644)
	wantFile("etc/baton/identity/tls.key", "identity/tls.key", 0o600)
}

func TestTheWitnessKeepsItsVotesWhereItsUnitLetsItWrite(t *testing.T) {
	config, err := fleet.ReadWitness("../../manifests/witness/witness.yaml")
	must(t, err)
	if want := "\nStateDirectory=" + strings.TrimPrefix(path.Dir(config.StateFile), "/var/lib/") + "\n"; !strings.Contains(witnessUnit(t), want) {
		t.Errorf("the unit lacks %q", want)
	}
}
