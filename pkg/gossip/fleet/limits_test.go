package fleet_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

// groups returns groups that were created one second apart.
func groups(count int, seats int32) []v1alpha1.FailoverGroup {
	all := make([]v1alpha1.FailoverGroup, count)
	for i := range all {
		name := fmt.Sprint("g", i)
		all[i].ObjectMeta = metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1, CreationTimestamp: metav1.Unix(int64(i), 0)}
		all[i].Spec = v1alpha1.FailoverGroupSpec{MaxActive: seats, Namespaces: []string{"default"}}
	}
	return all
}

func wantOnly(t *testing.T, over map[string]error, name string, want error) {
	t.Helper()
	if len(over) != 1 || !errors.Is(over[name], want) {
		t.Errorf("got %v, want only %s with %q", over, name, want)
	}
}

func TestTheYoungestGroupIsPastTheLimitUntilAnotherGoes(t *testing.T) {
	var quota fleet.Quota
	all := groups(v1alpha1.MaxGroups+1, 1)
	wantOnly(t, quota.Allocate(all), all[v1alpha1.MaxGroups].Name, fleet.ErrTooManyGroups)
	if over := quota.Allocate(all[1:]); len(over) > 0 {
		t.Errorf("with one deleted, %v are still past it", slices.Collect(maps.Keys(over)))
	}
}

func TestAnOldGroupThatGrowsDisplacesNoOtherEvenAfterARestart(t *testing.T) {
	for want, grow := range map[error]func(*v1alpha1.FailoverGroupSpec){
		fleet.ErrTooManySeats: func(s *v1alpha1.FailoverGroupSpec) { s.MaxActive++ },
		fleet.ErrTooManyRules: func(s *v1alpha1.FailoverGroupSpec) { s.Namespaces = []string{strings.Repeat("n", fleet.MaxRules-100)} },
	} {
		var quota fleet.Quota
		all := groups(fleet.MaxSeats/4, 4)
		if over := quota.Allocate(all); len(over) > 0 {
			t.Fatalf("at the limit, %d are past it", len(over))
		}
		grow(&all[0].Spec)
		all[0].Generation++
		wantOnly(t, quota.Allocate(all), "g0", want)

		for i := range all {
			all[i].Status.Conditions = []metav1.Condition{{Type: "FailoverReady", ObservedGeneration: all[i].Generation, Reason: "FitStandby"}}
		}
		all[0].Status.Conditions[0].Reason = string(handover.ReasonOverLimit)
		wantOnly(t, new(fleet.Quota).Allocate(all), "g0", want)
	}
}

// noise makes text that does not compress.
type noise struct{ *rand.Rand }

func (n noise) text(size int) string {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	text := make([]byte, size)
	for i := range text {
		text[i] = letters[n.IntN(len(letters))]
	}
	return string(text)
}

func (n noise) member(size int) seat.MemberID {
	return seat.MemberID(fmt.Sprintf("%s/%012x", n.text(size), n.Uint64()>>16))
}

func (n noise) uid() string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", n.Uint32(), n.Uint32()>>16, n.Uint32()>>16, n.Uint32()>>16, n.Uint64()>>16)
}

func TestAStoreAtEveryLimitFits(t *testing.T) {
	for _, c := range []struct{ names, orders int }{{20, order.MaxLasting + order.MaxEvictable}, {63, 500}} { // These are the documented limits.
		file := store.NewFile(filepath.Join(t.TempDir(), "state"))
		_, claimed := file.Claim(t.Context())
		data, err := member.Encode(fullDocument(c.names, c.orders).WithoutMessages())
		if err := errors.Join(claimed, err, file.Save(t.Context(), data), file.Close()); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// fullDocument returns the stored state of a cluster that holds every group, with random names of the given
// length.
func fullDocument(names, orders int) member.Document {
	n := noise{rand.New(rand.NewPCG(1, 2))}
	members := make([]seat.MemberID, 256)
	var d member.Document
	for i := range members {
		members[i] = n.member(names)
		d.Seats.Peers = append(d.Seats.Peers, seat.Memory{Member: members[i], Mark: seat.Mark{Run: n.Uint32(), Writes: n.Uint64N(1e6)}})
	}
	self, sets := members[0], seat.Sets(seat.NewSet(members[:7]...))
	for i := range seat.MaxRecords - fleet.MaxSeats + v1alpha1.MaxGroups {
		name, term, from := n.text(names), 1+n.Uint64N(100), members[1+n.IntN(6)]
		base := seat.Base{Term: term, Holder: self, Sets: sets, Since: term}
		record := seat.Record{Term: term, Holder: self, Floor: term, Hold: seat.Hold(10*time.Second, 30*time.Second), Base: base}
		d.Seats.Records = append(d.Seats.Records, seat.StoredRecord{Seat: seat.Seat{Group: name}, Record: record})
		if i >= v1alpha1.MaxGroups {
			continue // It was deleted.
		}
		d.Seats.Records = append(d.Seats.Records, seat.StoredRecord{Seat: seat.Seat{Group: name, Index: 1}, Record: record})
		d.Seats.Holdings = append(d.Seats.Holdings, seat.Holding{Seat: seat.Seat{Group: name}, Base: base, TTL: 10 * time.Second, From: from, FromSince: term - 1})
		at := 1_800_000_000 + n.Int64N(1e6)
		d.Groups = append(d.Groups, handover.Memory{
			Key: name, Rules: contract.Rules{Namespaces: []string{n.text(fleet.MaxRules / v1alpha1.MaxGroups)}, Strategy: contract.DestroyBeforeCreate},
			Handover: handover.Handover{Since: term - 1, To: from.Name(), Cause: handover.CauseUnhealthy, Message: n.text(256), Began: at, StoppedAt: at * 999},
			Move: handover.Move{
				Number: term, Term: term, At: at, From: from.Name(), To: self.Name(), Cause: handover.CauseUnhealthy, Message: n.text(256),
				Outcome: handover.Outcome{BeganAt: at * 1000, StoppedAt: at*1000 + n.Int64N(1e4), StartedAt: at*1000 + n.Int64N(1e4)},
			},
		})
	}
	for i := range orders {
		g := d.Groups[i*len(d.Groups)/max(orders, len(d.Groups))]
		at := time.Unix(g.Move.At, n.Int64N(1e9)).UTC()
		d.Orders = append(d.Orders, order.Directive{
			ID: n.uid(), Action: order.Switch, Group: g.Key, Cluster: g.Move.To, From: g.Move.From, After: g.Move.Number, Ended: true,
			By: g.Move.To, At: at, Stamp: at.UnixMilli(),
		})
	}
	return d
}

func TestTheLongestListOfWorkloadsFitsInAMessage(t *testing.T) {
	const perGroup, perCluster = 20_000, 80_000
	w := contract.Workload{
		Key: strings.Repeat("k", 63+1+63+1+253), Strategy: contract.CreateBeforeDestroy,
		Scheduled: true, HaltedIn: strings.Repeat("c", 63), Pods: 1 << 30,
		Running: true, Ready: true, Halted: true, Finished: true, Failed: true, Program: "0123456789", Replicas: 1 << 30, LastSlot: time.Unix(1_800_000_000, 0).UTC(),
	}
	data, err := member.Encode(handover.State{Workloads: slices.Repeat([]contract.Workload{w}, perGroup)})
	if err != nil {
		t.Fatal(err)
	}
	const rest = 36 << 10 // A group's history with its inputs, and its health.
	if len(data)+rest > mesh.MaxValue || len(data)*perCluster/perGroup+v1alpha1.MaxGroups*rest > mesh.MaxState {
		t.Errorf("%d workloads take %d bytes", perGroup, len(data))
	}
}
