package agent

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
)

// The worst round has every seat that a cluster may have, the longest names, and a vote beside each
// renewal while all of the voters are replaced.
func TestTheLargestCallAndItsReplyFit(t *testing.T) {
	name := strings.Repeat("n", 63)
	id := name + "/0123456789ab"
	set := strings.Repeat(id+",", v1alpha1.MaxVoters-1) + id
	base := seat.Base{Term: 1 << 40, Since: 1 << 40, Holder: seat.MemberID(id), Sets: seat.Sets(set + " " + set)}
	renewal := seat.Op{Seat: seat.Seat{Group: name + "~observe", Index: 7}, Kind: seat.Renew, Base: base, Hold: time.Hour}
	vote := seat.Op{Seat: renewal.Seat, Kind: seat.Vote, Term: base.Term, Base: base, Sets: base.Sets}
	answer := seat.Answer{Granted: true, Left: time.Hour, Idle: time.Hour, Record: seat.Record{Term: base.Term, Holder: base.Holder, Floor: base.Term, Hold: time.Hour, Base: base}}
	request, requestErr := member.Encode(seat.Request{Ops: slices.Repeat([]seat.Op{renewal, vote}, fleet.MaxSeats)})
	reply, replyErr := member.Encode(seat.Reply{Answers: slices.Repeat([]seat.Answer{answer}, 2*fleet.MaxSeats)})
	t.Logf("the call takes %d bytes, and the reply %d", len(request), len(reply))
	if err := errors.Join(requestErr, replyErr); err != nil || max(len(request), len(reply)) > mesh.MaxCall {
		t.Errorf("the limit is %d: %v", mesh.MaxCall, err)
	}
}
