package fleet_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/baton-k8s/baton/pkg/gossip/fleet"
)

const (
	config   = "version: 1\nidentityDir: identity\nstateFile: /var/lib/baton/votes\nfleetFile: fleet.yaml\n"
	manifest = `apiVersion: baton.dev/v1alpha1
kind: Fleet
metadata: {name: prod}
spec:
  members:
    - {name: eu, address: "eu.example.com:7946", caBundle: a}
    - {name: tiebreak, address: "vm.example.com:7946", caBundle: b, witness: true}
`
)

func write(t testing.TB, dir, text string) string {
	t.Helper()
	path := filepath.Join(dir, "file.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// encodings returns a text in each of the forms in which editors save it.
func encodings(t *testing.T, text string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"clean": text, "CRLF": crlf, "BOM": "\ufeff" + text, "UTF-16": utf16, "no last newline": strings.TrimSpace(text),
		"trailing spaces": strings.ReplaceAll(text, "\n", "  \n"), "a comment and a marker": "# prod\n---\n" + text,
	}
}

func TestAConfigReadsTheSameHoweverItIsSaved(t *testing.T) {
	dir := t.TempDir()
	want := fleet.Witness{
		Version: 1, Listen: ":7946", IdentityDir: filepath.Join(dir, "identity"), StateFile: "/var/lib/baton/votes", FleetFile: filepath.Join(dir, "fleet.yaml"),
	}
	forms := encodings(t, config)
	forms["other letter case"] = strings.Replace(config, "stateFile", "StateFile", 1)
	for form, text := range forms {
		if got, err := fleet.ReadWitness(write(t, dir, text)); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestAFleetReadsTheSameHoweverItIsSaved(t *testing.T) {
	dir := t.TempDir()
	want, err := fleet.ReadFile(write(t, dir, manifest))
	if err != nil || !reflect.DeepEqual(fleet.Voters(want), []string{"eu", "tiebreak"}) {
		t.Fatalf("got %+v, %v", want, err)
	}
	for form, text := range encodings(t, "kind: FailoverGroup\n---\n"+manifest) {
		if got, err := fleet.ReadFile(write(t, dir, text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	readConfig := func(path string) error { _, err := fleet.ReadWitness(path); return err }
	readFleet := func(path string) error { _, err := fleet.ReadFile(path); return err }
	for _, c := range []struct {
		read        func(string) error
		text, cause string
	}{
		{readConfig, "", "version: 1"},
		{readConfig, strings.Replace(config, "1", "2", 1), "version: 1"},
		{readConfig, config + "stateFlie: x\n", "stateFlie"},
		{readConfig, config + "stateFile: other\n", "already set"},
		{readConfig, "version: 1\nidentityDir: a\nfleetFile: b\n", "stateFile is missing"},
		{readConfig, config + strings.Repeat("#", 9<<20), "larger than 8 MiB"},
		{readConfig, strings.Replace(config, "Dir: ", "Dir:\u00a0", 1), "Line 2 has a no-break space"},
		{readConfig, "```yaml\n" + config + "```\n", "Line 1 is a Markdown fence"},
		{readFleet, "kind: FailoverGroup\n---\n" + strings.ReplaceAll(manifest, "\n  ", "\n\t"), "Line 7 is indented with a tab"},
		{readFleet, strings.Replace(manifest, "name: prod", "", 1), "metadata.name is missing"},
		{readFleet, "kind: FailoverGroup\n", "holds 0"},
		{readFleet, manifest + "---\n" + manifest, "holds 2"},
		{readFleet, manifest + "  voters: [us]\n", "spec.voters names us"},
		{readFleet, strings.Replace(manifest, "address", "host", 1), "host"},
	} {
		if err := c.read(write(t, t.TempDir(), c.text)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("want an error about %q, got %v", c.cause, err)
		}
	}
}
