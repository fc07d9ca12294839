package reconcile

import (
	"testing"
	"time"
)

func TestParkingTimeCoversTheWritesInFewSteps(t *testing.T) {
	for writes, want := range map[int64]time.Duration{
		0: 0, 50: 0, 51: 5 * time.Second, 300: 5 * time.Second, 301: 10 * time.Second,
		1000: 20 * time.Second, 10000: 200 * time.Second, 1 << 40: 30 * time.Minute,
	} {
		if got := parkingTime(writes); got != want {
			t.Errorf("%d writes get %s, want %s", writes, got, want)
		}
	}
}
