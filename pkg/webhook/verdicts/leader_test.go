package verdicts

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/clock"
)

func TestTheLeaderIsAbsentOnlyAfterTwoSecondsOfReadsThatShowNoRenewal(t *testing.T) {
	// Each letter is one poll: the Lease is (u)nchanged or (r)enewed, the read (f)ails, or the pause before it (s)talls for a minute.
	for polls, want := range map[string]bool{
		"ruuuuuuu":       false,
		"ruuuuuuuu":      true,
		"ruuuuuuuur":     false,
		"ruuuuuufuuuuuu": false,
		"ruuuuus":        false,
	} {
		m, now, version := &leaderMonitor{self: "follower"}, clock.Time(1), ""
		for _, poll := range polls {
			now = now.Add(m.startPause(now))
			if poll == 's' {
				now = now.Add(time.Minute)
			}
			due := m.endPause(now)
			if poll == 'r' {
				version += "1"
			}
			m.noteLease(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("leader")}}, now)
			if due {
				m.noteRead(now, poll != 'f')
			}
		}
		if got := m.isAbsent(now); got != want || m.isAbsent(now.Add(readLifetime)) {
			t.Errorf("after the polls %s, absent is %t, and %t when the last read is too old", polls, got, m.isAbsent(now.Add(readLifetime)))
		}
	}
}
