// Package workload knows how to park. It is pure: objects and a verdict go in,
// and a decision comes out. Admission and the sweeper both call it, so they
// cannot disagree.
//
// A Kind (kind.go) names the one field that stops a workload, and the value that
// does it. Read (object.go) reduces an object to what matters, with the user's
// Settings (settings.go) and the Record that a parked workload carries (record.go).
//
// A Stance (stance.go) is a verdict as one replica must act on it now. Decide
// (decide.go) takes a write and a Stance, and returns the field's value and the
// Record; Patch (patch.go) turns that into operations. Restates (intent.go) tells
// a request for the parked value from a write that left the field alone.
//
// membership.go says what makes an object a member, and check.go which writes are refused.
// podless.go lists the kinds on which a label is harmless. pods.go decides whether a pod may start, whether or not its owner can be parked.
//
// What a standby learns from the active is in remote.go, the marks that keep a
// slot from running twice are in schedule.go, and what this cluster tells the
// others is in report.go.
package workload
