package reconcile

import (
	"errors"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
)

func TestAFailedTaskBacksOffUntilTheNextRound(t *testing.T) {
	for err, limit := range map[error]time.Duration{kube.ErrUndone: maxBackoff, errors.New("connection refused"): maxOutageBackoff} {
		p := newTestPass(t, verdict(contract.Run, false))
		for range 20 {
			p.noteFailure(p.group, "park", err)
		}
		if retryAt := p.failures["park"].retryAt; retryAt.Before(p.Now.Add(limit)) || time.Until(retryAt) > limit {
			t.Errorf("%v: the retry is in %s, want %s", err, time.Until(retryAt), limit)
		}
		if p.start(task{key: "park"}); len(p.tasks) > 0 {
			t.Errorf("%v: the task did not wait", err)
		}
		p.desired.Lapsed = true
		p.updateRound(t.Context(), p.desired, true)
		if p.start(task{key: "park"}); len(p.tasks) == 0 {
			t.Errorf("%v: the task still waits after a lapse", err)
		}
	}
}
