package handover

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

const testDatabase = "Cluster/n/db"

func databaseIn(role contract.Role, term uint64, token string) []contract.Database {
	return []contract.Database{{Key: testDatabase, Role: role, Term: term, Token: token}}
}

// The gate is a's, after b's tenure 5. Unless a case changes that, b has died with the primary, and a was 2 s behind at its last renewal.
func TestD2_TheGateOpensOnlyIfNothingIsLostOrTheSpecAllowsIt(t *testing.T) {
	type edit func(f *fixture, r *replicas)
	b := func(f *fixture) *peer { return f.peers.get("b") }
	lastRenewal := newFixture().env.Wall.Add(-time.Minute)
	maxLag := func(d time.Duration) edit { return func(f *fixture, _ *replicas) { f.spec.MaxLag = d } }
	checkPassed := func(after time.Duration) edit {
		return func(f *fixture, _ *replicas) {
			f.spec.DataCheck, f.local.health = "replica", &placement.Health{DataCheckPassedAt: lastRenewal.Add(after)}
		}
	}
	demoted := func(term uint64) edit {
		return func(f *fixture, _ *replicas) {
			b(f).Handover.Since, b(f).Databases = 5, databaseIn(contract.Standby, term, "token")
		}
	}
	returned := func(f *fixture, _ *replicas) { b(f).alive = true }
	neverLed := func(f *fixture, _ *replicas) {
		b(f).Data.Lineage, b(f).Databases = Lineage{}, databaseIn(contract.Standby, 0, "")
	}
	led := func(l Lineage) edit {
		return func(f *fixture, _ *replicas) {
			f.memory.Lineage, f.local.report.Databases = l, databaseIn(contract.Primary, l.Term, "")
		}
	}
	for name, c := range map[string]struct {
		edits []edit
		// why is empty if the gate opens, and token is then that of its grant.
		why, token string
		loses      bool
	}{
		"by default":                        {why: "the group has no spec.data.maxLag"},
		"within maxLag":                     {edits: []edit{maxLag(2 * time.Second)}, loses: true},
		"past maxLag":                       {edits: []edit{maxLag(time.Second)}, why: "the lag was more than"},
		"an unknown lag":                    {edits: []edit{maxLag(time.Hour), func(_ *fixture, r *replicas) { r.meters = nil }}, why: "the lag is not known"},
		"an unknown last renewal":           {edits: []edit{maxLag(time.Hour), func(f *fixture, _ *replicas) { f.shown[0].RenewedAt = 0 }}, why: "the lag is not known"},
		"a check that has passed":           {edits: []edit{checkPassed(time.Second)}, loses: true},
		"a check that passed too soon":      {edits: []edit{maxLag(time.Hour), checkPassed(-time.Second)}, why: "check replica has not passed"},
		"the primary has returned":          {edits: []edit{maxLag(time.Hour), returned}, why: "b has the primary"},
		"a token":                           {edits: []edit{demoted(5)}, token: "token"},
		"an earlier term's token":           {edits: []edit{maxLag(time.Hour), demoted(3)}, why: "b did not finish a planned move"},
		"a planned move with no token":      {edits: []edit{maxLag(time.Hour), func(f *fixture, _ *replicas) { b(f).Handover.Since = 5 }}, why: "b did not finish a planned move"},
		"no copy":                           {edits: []edit{demoted(5), func(f *fixture, _ *replicas) { f.local.report.Databases = nil }}, why: "a has no copy of"},
		"it has diverged":                   {edits: []edit{demoted(5), func(f *fixture, _ *replicas) { f.memory.Lineage.Diverged = true }}, why: "a has diverged"},
		"it is rejoining":                   {edits: []edit{demoted(5), led(Lineage{Rejoining: true})}, why: "a is still rejoining"},
		"it has rejoined, and not followed": {edits: []edit{checkPassed(time.Second), func(f *fixture, _ *replicas) { f.memory.Lineage.Unproven = true }}, why: "a has not followed"},
		"b may have been promoted":          {edits: []edit{neverLed, led(Lineage{Term: 3})}, why: "b has not said whether"},
		"b has not heard of its term":       {edits: []edit{neverLed, returned, led(Lineage{Term: 3}), func(f *fixture, _ *replicas) { b(f).Data.Seen = 4 }}, why: "b has not said whether"},
		"b was never promoted":              {edits: []edit{neverLed, returned, led(Lineage{Term: 3})}},
		"b's store has lost its term":       {edits: []edit{returned, led(Lineage{Term: 3}), func(f *fixture, _ *replicas) { b(f).Data.Lineage = Lineage{Term: 1, Diverged: true} }}, why: "b has the primary"},
		"a was forced since":                {edits: []edit{led(Lineage{Term: 6, Forced: true})}},
		"no primary":                        {edits: []edit{neverLed, returned}, why: "no cluster has a primary"},
	} {
		f := newFixture(lostBy(0, "b"))
		for _, p := range f.peers {
			p.Reported, p.Data.Seen, p.Databases = true, 5, databaseIn(contract.Standby, 0, "")
		}
		b(f).Data.Lineage, b(f).Databases = Lineage{Term: 5, Line: 1}, databaseIn(contract.Primary, 5, "")
		f.local.report.Databases = databaseIn(contract.Standby, 0, "")
		lag := replicas{meters: map[string]*lagMeter{testDatabase: {source: "b", syncedAt: lastRenewal.Add(-2 * time.Second)}}}
		for _, edit := range c.edits {
			edit(f, &lag)
		}
		r := gate{view: &f.view, local: &f.local, replicas: &lag, memory: &f.memory, previous: "b", since: 5, final: 5, renewedAt: f.shown[0].RenewedAt}.rule()
		var token string
		for _, grant := range r.grants {
			token = grant.Token
		}
		if r.open != (c.why == "") || !strings.HasPrefix(r.why, c.why) || token != c.token || r.open && c.loses != (r.loss != Loss{}) {
			t.Errorf("%s: the ruling is %+v", name, r)
		}
	}
}

func TestALossLastsUntilTheVotersHoldHasEnded(t *testing.T) {
	f := newFixture(lostBy(0, "b"))
	at := gate{view: &f.view, local: &f.local, replicas: &replicas{}, previous: "b", renewedAt: f.shown[0].RenewedAt, freeAt: f.env.Now}
	if until := at.loss("b").Until; until < f.env.Wall.Unix() {
		t.Errorf("it ends %d s too soon", f.env.Wall.Unix()-until)
	}
}

func TestAClusterThatSaysNothingOfDataIsNoSuccessorOfAPrimary(t *testing.T) {
	for leads, want := range map[bool]string{false: "b", true: ""} {
		f := newFixture()
		f.leadsDatabases = leads
		b := f.peers.get("b")
		b.Reported, b.Asks = true, true
		if got := successor(&f.view, &plan{wanted: []string{"b"}}, Handover{}, false); got != want {
			t.Errorf("with a primary: %v; the successor is %q, want %q", leads, got, want)
		}
		if unfit := describeCluster(&f.view, &f.local, &State{}, &f.history, Cluster{Name: "b"}).Unfit; leads != (len(unfit) > 0) {
			t.Errorf("with a primary: %v; b is unfit for %q", leads, unfit)
		}
	}
}
