// Package seat decides who may run. A seat is a lease that a quorum grants:
// Raft's election without the log, once per seat, with no leader over the fleet.
//
// The package is pure. A Node takes the time and messages in, and gives
// messages and writes out; it starts no goroutine and reads no clock. Every
// member is both a voter (voter.go) and a possible holder (campaign.go wins a
// term, holder.go keeps it). quorum.go has the arithmetic, state.go what is
// stored, and rollback.go notices a store that went back in time.
//
// Comments cite the rules of docs/protocol.md by their names, such as V2 or H3.
// They assume that clocks run within 1% of the true rate, and that members fail
// but do not lie.
package seat
