package handover

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestD4_APrimaryHasDivergedOnlyIfAnotherWasPromotedWithoutItsToken(t *testing.T) {
	var (
		led                        = Lineage{Term: 3, Line: 1}
		diverged                   = Lineage{Term: 3, Line: 1, Diverged: true}
		primary, demoted           = databaseIn(contract.Primary, 3, ""), databaseIn(contract.Standby, 3, "token")
		foreignPrimary, newStandby = databaseIn(contract.Primary, 0, ""), databaseIn(contract.Standby, 0, "")
	)
	for name, c := range map[string]struct {
		own       Lineage
		databases []contract.Database
		// other is b's. Its database is the primary unless that is pending.
		other, want Lineage
	}{
		"no other has led":                    {led, primary, Lineage{}, led},
		"the other led before":                {led, primary, Lineage{Term: 2, Line: 2}, led},
		"the other waits for its writes":      {led, demoted, Lineage{Term: 5, Line: 1, Pending: true}, led},
		"the other has followed it":           {led, demoted, Lineage{Term: 5, Line: 1}, Lineage{}},
		"the other had no token":              {led, primary, Lineage{Term: 5, Line: 5, Lost: "a"}, diverged},
		"the other gave up on its token":      {led, demoted, Lineage{Term: 5, Line: 5, Lost: "a"}, diverged},
		"a later primary was lost":            {led, demoted, Lineage{Term: 7, Line: 7, Lost: "c"}, Lineage{}},
		"it and a later primary were lost":    {led, primary, Lineage{Term: 7, Line: 7, Lost: "c"}, diverged},
		"the mark stays":                      {diverged, demoted, Lineage{Term: 9, Line: 1}, diverged},
		"the other has diverged itself":       {led, primary, Lineage{Term: 5, Line: 5, Diverged: true}, led},
		"a group with no database":            {led, nil, Lineage{Term: 5, Line: 5, Lost: "a"}, Lineage{}},
		"a lost store":                        {Lineage{}, primary, Lineage{}, Lineage{Term: 3, Line: 3}},
		"a lost store and a lost primary":     {Lineage{}, primary, Lineage{Term: 5, Line: 5}, Lineage{Term: 3, Diverged: true}},
		"a mark from before it last led":      {Lineage{Term: 1, Diverged: true}, primary, Lineage{Term: 2, Line: 2}, Lineage{Term: 3, Line: 3}},
		"a rejoin from before it last led":    {Lineage{Rejoining: true}, primary, Lineage{Term: 2, Line: 2}, Lineage{Term: 3, Line: 3}},
		"a second primary from the outset":    {Lineage{}, foreignPrimary, Lineage{Term: 5, Line: 5}, Lineage{Diverged: true}},
		"a standby is to replace it":          {Lineage{}, foreignPrimary, Lineage{Term: 5, Line: 5, Pending: true}, Lineage{Diverged: true}},
		"another won the term that it forced": {Lineage{Term: 3, Forced: true}, primary, led, Lineage{Term: 3, Forced: true, Diverged: true}},
		"it is rejoining":                     {Lineage{Rejoining: true}, primary, Lineage{Term: 5, Line: 5}, Lineage{Rejoining: true}},
		"it has rejoined":                     {Lineage{Rejoining: true}, newStandby, Lineage{Term: 5, Line: 5}, Lineage{}},
	} {
		f := newFixture()
		b := f.peers.get("b")
		b.Data.Lineage, b.Databases = c.other, databaseIn(contract.Primary, c.other.Term, "")
		if c.other.Pending {
			b.Databases = newStandby
		}
		if got := c.own.updated(&f.view, c.databases); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestD4_APrimaryWithALaterTermThanTheLeadersHasDiverged(t *testing.T) {
	f := newFixture(heldBy(0, "b"))
	f.peers.get("b").Data.Lineage = Lineage{Term: 5, Line: 1}
	for own, want := range map[Lineage]Lineage{
		{}:                      {Term: 6, Diverged: true},
		{Term: 6, Forced: true}: {Term: 6, Forced: true}, // It is the leader that gives way.
		{Rejoining: true}:       {Rejoining: true},
	} {
		if got := own.updated(&f.view, databaseIn(contract.Primary, 6, "")); got != want {
			t.Errorf("%+v became %+v, want %+v", own, got, want)
		}
	}
}
