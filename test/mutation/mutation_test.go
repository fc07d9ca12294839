// Package mutation shows that the tests would notice if a safety rule were gone.
//
// Each mutant replaces one piece of source, through the compiler's overlay, and
// names a test that must then fail. `make mutate` runs them all. Without -mutate,
// it only checks that each still applies.
package mutation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "build and test every mutant")

const root = "../.."

type mutant struct {
	// rule is as docs/protocol.md names it, and then what is wrong.
	rule              string
	file, old, broken string
	// test, in the package pkg, must fail.
	pkg, test string
}

var mutants = slices.Concat(seatMutants, handoverMutants, gossipMutants, guardMutants, webhookMutants, viewMutants, rehearsalMutants, drillMutants, workloadMutants, controllerMutants, applicationMutants)

func (m mutant) source(t *testing.T) string {
	data, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(data), m.old); n != 1 {
		t.Errorf("%s has %q %d times; bring the mutant of %q up to date", m.file, m.old, n, m.rule)
	}
	return strings.Replace(string(data), m.old, m.broken, 1)
}

func (m mutant) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join(root, m.file))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	source, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	data, err := json.Marshal(map[string]map[string]string{"Replace": {original: source}})
	if err == nil {
		err = os.WriteFile(source, []byte(m.source(t)), 0o600)
	}
	if err == nil {
		err = os.WriteFile(overlay, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}

// goTest passes the overlay in the environment, so that it also reaches the programs that a test builds.
// A property test that a mutant fails must leave no file in the source tree.
func goTest(t *testing.T, overlay string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-count=1", "-timeout=5m"}, args...)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay, "RAPID_NOFAILFILE=true")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestEachMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		m.source(t)
	}
}

func TestRemovingAnySafetyRuleFailsATest(t *testing.T) {
	if !*mutate {
		t.Skip("this takes minutes; run make mutate")
	}
	tests := map[string][]string{}
	for _, m := range mutants {
		tests[m.pkg] = append(tests[m.pkg], m.test)
	}
	for pkg, names := range tests {
		if out, err := goTest(t, "", "-run", strings.Join(names, "|"), pkg); err != nil {
			t.Fatalf("the tests fail with every rule in place: %v\n%s", err, out)
		}
	}
	for _, m := range mutants {
		t.Run(m.rule, func(t *testing.T) {
			t.Parallel()
			out, _ := goTest(t, m.overlay(t), "-run", m.test, m.pkg)
			_, failure, failed := strings.Cut(out, "--- FAIL: "+m.test)
			if !failed || strings.Contains(out, "\npanic: ") {
				t.Fatalf("%s did not fail by an assertion:\n%s", m.test, out)
			}
			for line := range strings.Lines(failure) {
				if strings.Contains(line, "_test.go:") {
					t.Logf("%.160s", strings.TrimSpace(line))
					break
				}
			}
		})
	}
}
