package contract

import "time"

// Outcome is what a rehearsal has shown.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "Passed"
	// Failed says that pods could not start.
	Failed Outcome = "Failed"
	// Unknown says that Baton could not find out, or has not yet. It blocks nothing.
	Unknown Outcome = "Unknown"
)

// MaxFindings is how many findings a cluster reports for one group.
const MaxFindings = 10

// Rehearsal says whether a standby could start a group's workloads. It is zero in a cluster that does not rehearse the group.
type Rehearsal struct {
	// Outcome is Unknown with no Findings until every workload has been rehearsed.
	Outcome Outcome `json:"outcome,omitempty"`
	// Findings are about the first workloads that did not pass, the failures first.
	Findings []Finding `json:"findings,omitempty"`
	// Failures counts all the workloads that failed.
	Failures int `json:"failures,omitempty"`
	// After is the verdict's RehearseAfter, once every workload has been rehearsed since then.
	After time.Time `json:"after,omitzero"`
}

// A Finding says why a workload's rehearsal did not pass. The zero Finding means that nothing was found.
type Finding struct {
	Workload string  `json:"workload"`
	Outcome  Outcome `json:"outcome"`
	// Reason is in CamelCase. It is Kubernetes' own where there is one, such as ErrImagePull or FailedMount.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (f Finding) String() string { return f.Workload + ": " + f.Reason + ": " + f.Message }
