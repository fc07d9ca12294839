package guard

import (
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

func written(t *testing.T, pages ...stateUpdate) volume {
	t.Helper()
	c := Config{Group: "payments", Dir: t.TempDir(), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	for _, p := range pages {
		s := newStateWriter(c)
		s.submit(p)
		s.close()
	}
	return c.volume()
}

func TestTheGateAndTheProbeFollowTheLease(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the guard runs only on Linux")
	}
	valid := record{Version: recordVersion, Boot: must(bootID()), Cluster: "eu", Why: "it is a standby"}
	valid.State = State{Lease: contract.Lease{RunUntil: clock.Now().Add(time.Hour)}, Claim: claim(7), Started: true}
	v := written(t, stateUpdate{valid, true})
	for name, want := range map[string]string{"cluster": "eu", "group": "payments", "seat": "0", "term": "7"} {
		if got := string(must(os.ReadFile(v.path(Gate, name)))); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if err := Probe(string(v)); err != nil {
		t.Error(err)
	}

	rebooted, lapsed := valid, valid
	rebooted.Boot, lapsed.State.Lease = "another", contract.Lease{}
	for name, last := range map[string]stateUpdate{"shut": {valid, false}, "from another boot": {rebooted, true}, "left open by a dead guard": {lapsed, true}} {
		v := written(t, stateUpdate{valid, true}, last)
		if err := Probe(string(v)); err == nil || !strings.Contains(err.Error(), "it is a standby") {
			t.Errorf("%s: the probe says %v", name, err)
		}
		if v.has(Gate) != last.open {
			t.Errorf("%s: the gate resolves: %t", name, !last.open)
		}
	}
}

func TestWhatARestartedGuardAssumes(t *testing.T) {
	stored := State{Lease: contract.Lease{RunUntil: 5, StopBy: 9}, Claim: claim(7), Disarmed: true, Started: true}
	v := written(t, stateUpdate{record{Version: recordVersion, Boot: "first", State: stored}, true})
	if got := v.load("first").State; got != stored {
		t.Errorf("in the same boot: %+v", got)
	}
	if got, want := v.load("second").State, (State{Claim: claim(7), Disarmed: true, Started: true}); got != want {
		t.Errorf("after a reboot: %+v", got)
	}
	for _, damaged := range []string{"", `{"version":1,"state":{"disarmed":tr`, `{"version":2,"boot":"first","state":{"disarmed":true}}`} {
		if err := os.WriteFile(v.path(recordFile), []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := v.load("first").State; got != (State{Started: true}) {
			t.Errorf("from %q: %+v", damaged, got)
		}
	}
	if got := volume(t.TempDir()).load("first").State; got != (State{}) {
		t.Errorf("in a new pod: %+v", got)
	}
}

func TestItRefusesToRunOutsideAPod(t *testing.T) {
	if _, err := Run(t.Context(), Config{Dir: t.TempDir()}); err == nil || !strings.Contains(err.Error(), "runs only") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAClearFalseOptsOut(t *testing.T) {
	for value, want := range map[string]bool{"false": true, "False": true, "": false, "true": false, "maybe": false} {
		if OptsOut(value) != want || OptsOut(" "+value+"\r\n") != want {
			t.Errorf("%q opts out: %t", value, !want)
		}
	}
}
