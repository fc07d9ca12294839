// Package handover moves one group between clusters. It decides when to ask for
// a seat and when to give one up, and says what the enforcers must do meanwhile.
// Whether a cluster may run is never its decision: that is package seat's.
//
// The package is pure. Feed a Group what is known, call Step, and take out the
// verdict, the state to gossip and any question for the policy. Each step
// surveys the seats (survey.go), then either tries to take one (take.go) or
// considers leaving its own (leave.go). history.go keeps the moves and derives
// the retry budget from them, verdict.go speaks to the enforcers, and status.go
// to people.
package handover
