// Package verdictrpc carries verdicts and reports between the two processes of one pod. It also lets the
// webhook have gossip validate a policy, so that the webhook need not link OPA.
//
// A lease is never pushed. The client asks, and counts the time left from when it asked, on its own clock.
package verdictrpc

import (
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	// The paths start with the wire version.
	pollPath     = "/v1/poll"
	reportPath   = "/v1/report"
	validatePath = "/v1/validate"

	maxPollBytes   = 1 << 10
	maxAnswerBytes = 256 << 20
	maxReportBytes = 64 << 20
	maxPolicyBytes = 1 << 20

	// pollWait is how long the server holds a poll when nothing changes.
	pollWait = time.Second
)

// Replica is what a gossip process says about itself.
type Replica struct {
	// Cluster is this cluster's name in the fleet.
	Cluster string `json:"cluster"`
	// Leader says that this replica is the leader, which votes and writes for the cluster.
	Leader bool `json:"speaker,omitempty"`
	// GuardKey is the public key that signs its answers to guards.
	GuardKey string `json:"guardKey,omitempty"`
}

// A position is one revision of what one gossip process publishes. A poll asks for what changed after one.
type position struct {
	// Epoch names the process.
	Epoch    string `json:"epoch,omitempty"`
	Revision uint64 `json:"revision,omitempty"`
}

// answer is empty until the server is synced.
type answer struct {
	position
	Replica Replica `json:"replica"`
	// Names lists every group. It is nil unless one may have been removed.
	Names  []string `json:"names"`
	Deltas []delta  `json:"deltas,omitempty"`
}

// delta is one group that changed.
type delta struct {
	Name string `json:"name"`
	// Verdict comes without its Lease. It is nil if nothing else changed.
	Verdict *contract.Verdict `json:"verdict,omitempty"`
	// Left is always current. Nil means no limit.
	Left *timeLeft `json:"left,omitempty"`
}

// timeLeft is a Lease, counted from when the poll arrived.
type timeLeft struct {
	Run  time.Duration `json:"run"`
	Stop time.Duration `json:"stop"`
}

// batch carries reports. Serial grows within one Client, so that a request
// that timed out cannot land after its successor.
type batch struct {
	Epoch   string            `json:"epoch"`
	Client  string            `json:"client"`
	Serial  uint64            `json:"serial"`
	Reports []contract.Report `json:"reports"`
}
