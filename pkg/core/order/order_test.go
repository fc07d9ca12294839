package order

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var noon = time.Unix(1_800_000_000, 0)

func TestBooksAgreeWhateverTheOrderOfArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"a", "b", "c"}
		books := make([]Book, len(names))
		var sent []Directive
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			i := rapid.IntRange(0, len(books)-1).Draw(t, "member")
			switch step := rapid.IntRange(0, 2).Draw(t, "step"); {
			case step == 0 || len(sent) == 0:
				d := Directive{
					Action:  rapid.SampledFrom([]Action{Switch, Drain, Pause, Park, Force}).Draw(t, "action"),
					Cluster: rapid.SampledFrom(names).Draw(t, "cluster"),
					Ended:   rapid.Bool().Draw(t, "ended"),
					By:      names[i], At: noon.Add(time.Duration(rapid.IntRange(-2, 2).Draw(t, "skew")) * time.Millisecond),
				}
				if d.Action != Drain {
					d.Group = "g"
				}
				books[i].Place(d)
			case step == 1:
				books[i].End(rapid.SampledFrom(sent).Draw(t, "end"))
			default:
				books[i].Merge(rapid.SampledFrom(sent).Draw(t, "hear"))
			}
			sent = append(sent, books[i].All()...)
		}
		for i := range books {
			books[i].Merge(rapid.Permutation(sent).Draw(t, "arrival")...)
			if books[i].Merge(sent...) {
				t.Fatal("old directives changed the book")
			}
			if !reflect.DeepEqual(books[i].All(), books[0].All()) {
				t.Fatalf("the books differ: %v and %v", books[i].All(), books[0].All())
			}
			got, want := books[i].Effect("g", "a").Drained, books[0].Effect("g", "a").Drained
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Fatalf("the drained clusters differ: %v and %v", got, want)
			}
		}
	})
}

func TestANewOrderWinsThoughItsClockIsBehind(t *testing.T) {
	var b Book
	b.Place(Directive{Action: Pause, Group: "g", By: "a", At: noon})
	b.Place(Directive{Action: Pause, Group: "g", By: "b", At: noon.Add(-time.Hour), Ended: true})
	if pause := b.Effect("g", "a").Pause; pause != nil {
		t.Fatalf("%+v is still in effect", pause)
	}
}

func TestEndingAnOrderLeavesALaterOneInEffect(t *testing.T) {
	var b Book
	b.Place(Directive{Action: Switch, Group: "g", Cluster: "b", At: noon})
	old := *b.Effect("g", "a").Switch
	b.Place(Directive{Action: Switch, Group: "g", Cluster: "c", At: noon})
	b.End(old)
	if s := b.Effect("g", "a").Switch; s == nil || s.Cluster != "c" {
		t.Fatalf("got %+v", s)
	}
}

func TestAnOrderReachesOnlyItsGroupAndCluster(t *testing.T) {
	var b Book
	b.Place(Directive{Action: Park, Group: "g", Cluster: "a", At: noon})
	if b.Effect("g", "a").Park == nil || b.Effect("g", "b").Park != nil || b.Effect("h", "a").Park != nil {
		t.Fatalf("got %+v", b.All())
	}
}

func about(action Action, group int) Directive {
	return Directive{Action: action, Group: strconv.Itoa(group), By: "a", At: noon, Stamp: int64(group)}
}

func TestABookForgetsOnlyTheOldestEvictableDirectives(t *testing.T) {
	force, ended, pause := about(Force, 0), about(Force, 0), about(Pause, 0)
	ended.Ended = true
	all := []Directive{ended, pause}
	for i := range MaxEvictable + 100 {
		all = append(all, about(Switch, i))
	}
	var forwards, backwards Book
	forwards.Merge(all...)
	slices.Reverse(all)
	for part := range slices.Chunk(all, 500) {
		backwards.Merge(part...)
	}
	if !reflect.DeepEqual(forwards.All(), backwards.All()) || len(forwards.All()) != MaxEvictable+2 {
		t.Fatalf("the books hold %d and %d directives, or differ", len(forwards.All()), len(backwards.All()))
	}
	if forwards.Merge(append(all, force)...) {
		t.Error("what was forgotten or ended came back")
	}
	if e := forwards.Effect("0", "a"); e.Force != nil || e.Switch != nil || e.Pause == nil || forwards.Effect("100", "a").Switch == nil {
		t.Errorf("the oldest group has %+v, or a newer switch is gone", e)
	}
}

func TestAFullBookRefusesOnlyANewLastingDirective(t *testing.T) {
	var b Book
	var pauses []Directive
	for i := range MaxLasting {
		pauses = append(pauses, about(Pause, i))
	}
	b.Merge(pauses...)
	if err := b.CheckLimit(about(Pause, -1)); err == nil || !strings.Contains(err.Error(), "limit of 5000") {
		t.Errorf("one more pause gave %v", err)
	}
	if err := errors.Join(b.CheckLimit(about(Pause, 0)), b.CheckLimit(about(Switch, -1))); err != nil {
		t.Error(err)
	}
	b.End(pauses[0])
	if err := b.CheckLimit(about(Force, -1)); err != nil {
		t.Errorf("after a resume: %v", err)
	}
}
