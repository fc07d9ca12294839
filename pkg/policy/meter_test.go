package policy

import (
	"errors"
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	// The tests check the counted limits, so the speed of the machine must not decide their result.
	deadline = time.Hour
	os.Exit(m.Run())
}

func TestTheDeadlineStopsAPolicyThatIsWithinTheCountedLimits(t *testing.T) {
	defer func(before time.Duration) { deadline = before }(deadline)
	deadline = 0
	if err := Validate("package baton\nstop contains \"x\" if input.now < 0"); !errors.Is(err, errDeadline) {
		t.Errorf("got %v, want %v", err, errDeadline)
	}
}
