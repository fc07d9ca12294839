// Package handover moves one group between clusters. It decides when to campaign for a seat and
// when to give one up, and what the enforcers must do meanwhile. Whether a cluster may run is
// never decided here: only a lease from package seat allows that.
//
// The package is pure. The caller gives a [Group] what it has learnt, calls [Group.Step], and reads
// the verdict, the state to gossip and any question for the policy. A step (step.go) first
// gathers a view of the fleet, and then passes it through these parts:
//
//	planner         asks the policy who should be active, and applies orders and DNS to the answer
//	taker           picks the seat that a standby campaigns for
//	leaver          decides whether a holder gives its seat up
//	damper, recheck hold back a move that comes too soon, or rests on stale health
//	releaser        frees a seat that was given up, once the pods are gone
//	gate            decides whether this cluster may lead the data, by its lineage and the lag of its replicas
//	sequencer       finds the wave or the step that an ordered start or stop has reached
//	recorder        writes each move into the history
//	startupWatch    finds that a takeover cannot succeed
//	rehearsals      asks standbys to rehearse for an order, and remembers a takeover that failed
//	expectsSeat     finds that this standby is next, so that it pulls the images while it waits
//	verdictBuilder  tells the enforcers and the guards what to do
//	outageTracker   records downtime that no move accounts for
//
// A part changes only its own state. It returns its decision, and the Group applies it. The
// reporter (status.go, blocked.go) and [OrderView] only read, to describe the group to people.
//
// Comments cite the rules of docs/protocol.md by their names, such as H5 or L1.
package handover
