// Package verdictrpc carries verdicts and reports between the two processes of one pod.
//
// A lease is never pushed. The client asks, and counts the time left from when it asked, on its own clock.
package verdictrpc

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	wireVersion = 1

	pollPath   = "/poll"
	reportPath = "/report"

	maxPollBytes   = 1 << 10
	maxAnswerBytes = 256 << 20
	maxReportBytes = 64 << 20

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

type header struct {
	Version int `json:"version"`
	// Epoch names one gossip process. Revisions count within it.
	Epoch string `json:"epoch,omitempty"`
}

func (h header) version() int { return h.Version }

// poll asks for what changed after a revision.
type poll struct {
	header
	Revision uint64 `json:"revision,omitempty"`
}

// answer has no epoch, and nothing else, until the server is synced.
type answer struct {
	header
	Revision uint64  `json:"revision,omitempty"`
	Replica  Replica `json:"replica"`
	// Names lists every group. It is nil unless one may have been removed.
	Names  *[]string `json:"names,omitempty"`
	Deltas []delta   `json:"deltas,omitempty"`
}

// delta is one group that changed. A nil Group or Remote is unchanged.
type delta struct {
	Name string `json:"name"`
	// Group comes without its Lease and Remote.
	Group  *contract.Verdict  `json:"group,omitempty"`
	Remote *[]contract.Remote `json:"remote,omitempty"`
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
	header
	Client  string            `json:"client"`
	Serial  uint64            `json:"serial"`
	Reports []contract.Report `json:"reports"`
}

func decode[T interface{ version() int }](r io.Reader, limit int64) (T, error) {
	var msg T
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return msg, err
	}
	if int64(len(data)) > limit {
		return msg, fmt.Errorf("the message is over the limit of %d bytes", limit)
	}
	// Unmarshal goes on past a field of the wrong type, so another version is
	// named as the cause even where its fields differ.
	err = json.Unmarshal(data, &msg)
	if v := msg.version(); v != wireVersion && (err == nil || v != 0) {
		return msg, fmt.Errorf("the message has wire version %d, and this build speaks %d: run gossip and webhook from one image", v, wireVersion)
	}
	return msg, err
}
