package agent

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAJobRunsOnceAtATimeAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow, quick atomic.Int32
		release := make(chan struct{})
		q := newJobQueue(map[jobKind]jobHandler{policyJob: func(_ context.Context, key string) time.Duration {
			if key == "slow" {
				slow.Add(1)
				<-release
			} else {
				quick.Add(1)
			}
			return 0
		}})
		go func() { _ = q.run(t.Context()) }()
		for range 3 {
			q.addKey(policyJob, "slow")
			q.addKey(policyJob, "quick")
			synctest.Wait()
		}
		if slow.Load() != 1 || quick.Load() != 3 {
			t.Errorf("the slow job ran %d times, and the quick one %d", slow.Load(), quick.Load())
		}
		close(release)
		if synctest.Wait(); slow.Load() != 2 {
			t.Errorf("the slow job ran %d times in all, want 2", slow.Load())
		}
	})
}
