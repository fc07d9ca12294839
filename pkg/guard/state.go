package guard

import (
	"time"

	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	// QuestionInterval is the longest time between two questions that are being answered.
	QuestionInterval = time.Second
	// finalQuestionTime is the time for one more question, for a guard that was frozen or restarted.
	finalQuestionTime = 250 * time.Millisecond
	// SIGTERM waits for the stop time divided by sigtermDelayDivisor after a lapse. Where
	// the API server works the pod is deleted meanwhile, which takes longer the more
	// pods there are. Where it does not, the pod has the rest of the stop time to exit.
	sigtermDelayDivisor = 3
	// containerStartTime is how long a container that the gate has let through usually needs, at most, to appear.
	containerStartTime = 2 * time.Second
)

// State is all that a guard knows. It is pure, and is stored so that a
// restarted guard carries on. The zero State is a new pod's.
type State struct {
	Lease contract.Lease `json:"lease"`
	Claim contract.Claim `json:"claim,omitzero"`
	// Disarmed says that Claim is pinned, and Released that the pod is no longer Baton's.
	Disarmed bool `json:"disarmed,omitempty"`
	Released bool `json:"released,omitempty"`

	// Started says that the application may be running.
	Started bool `json:"started,omitempty"`
	// Stopped says that it was stopped, and has not been allowed to run since.
	Stopped bool `json:"stopped,omitempty"`
	// LapsedAt is when the guard saw the lease end, or zero.
	LapsedAt clock.Time `json:"lapsedAt,omitempty"`
	// KillAt is set from the SIGTERM on. A stop that has begun is always finished.
	KillAt clock.Time `json:"killAt,omitempty"`
}

// Actions say what the guard must do now.
type Actions struct {
	// Open says that containers may start.
	Open bool
	// Terminate comes once for each stop, and Kill until Gone.
	Terminate, Kill bool
	// KillLateStarters kills a container that passed the gate before it shut, and was slow to start.
	KillLateStarters bool
	// Next is when to call Step again, or zero if only an answer can change anything.
	Next clock.Time
}

// ApplyAnswer applies the answer to a question that was sent at the given time. No answer
// shortens a lease, as it may come from a replica that is behind.
func (s *State) ApplyAnswer(asked clock.Time, a wire.Answer) {
	// A pin lasts for its term, so a lease of that term is older news. Any lease of another term ends it.
	behind := a.Claim.Holder == s.Claim.Holder && a.Claim.Seat == s.Claim.Seat && a.Claim.Term < s.Claim.Term
	switch {
	case a.Pinned && !behind:
		s.Disarmed, s.Claim = true, a.Claim
	case a.Run <= 0, s.Disarmed && (behind || a.Claim == s.Claim):
	default:
		if s.Disarmed = false; !behind {
			s.Claim = a.Claim
		}
		if until := clock.Deadline(asked, a.Run); until > s.Lease.RunUntil {
			s.Lease = contract.Lease{RunUntil: until, StopBy: clock.Deadline(asked, a.Stop)}
		}
	}
}

// Allows says whether containers may start.
func (s *State) Allows(now clock.Time) bool {
	return s.KillAt == 0 && (s.Disarmed || s.Released || now < s.Lease.RunUntil)
}

// Step returns the orders for a pod with the given termination grace.
func (s *State) Step(now clock.Time, grace time.Duration) Actions {
	switch {
	case s.Allows(now):
		s.Started, s.Stopped, s.LapsedAt = true, false, 0
		if s.Disarmed || s.Released {
			return Actions{Open: true}
		}
		return Actions{Open: true, Next: s.Lease.RunUntil}
	case !s.Started:
		return Actions{KillLateStarters: s.Stopped}
	case s.LapsedAt == 0:
		s.LapsedAt = now
	}
	var o Actions
	if s.KillAt == 0 {
		lead := s.Lease.StopBy.Sub(s.Lease.RunUntil) / sigtermDelayDivisor
		if at := max(s.Lease.RunUntil.Add(lead), s.LapsedAt.Add(finalQuestionTime)); now < at {
			return Actions{Next: at}
		}
		o.Terminate, s.KillAt = true, max(min(s.Lease.StopBy, now.Add(grace)), now)
	}
	if o.Kill = now >= s.KillAt; !o.Kill {
		o.Next = s.KillAt
	}
	return o
}

// Stopping says that the application has been told to stop, and is not yet Gone.
func (s *State) Stopping() bool { return s.KillAt != 0 }

// Gone records that the gate is shut and that no process is left. It reports whether that ends a stop.
func (s *State) Gone(now clock.Time) bool {
	if !s.Stopping() || now < s.LapsedAt.Add(containerStartTime) {
		return false
	}
	s.Started, s.Stopped, s.LapsedAt, s.KillAt = false, true, 0, 0
	return true
}

// NextQuestionIn is the time until the next question: less as the lease runs out.
func (s *State) NextQuestionIn(now clock.Time) time.Duration {
	if !s.Started || s.Disarmed || s.Stopping() {
		return QuestionInterval
	}
	return min(max(s.Lease.RunUntil.Sub(now)/4, finalQuestionTime), QuestionInterval)
}

// rebooted forgets the times, which were on another boot's clock.
func (s *State) rebooted() { s.Lease, s.LapsedAt, s.KillAt = contract.Lease{}, 0, 0 }
