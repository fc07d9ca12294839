package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/core/handover"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	OK Severity = "ok"
	// Skipped: the check could not be made.
	Skipped Severity = "skipped"
	// Note: all is as it should be, but someone on call should know.
	Note    Severity = "note"
	Warning Severity = "warning"
	// Failure: a group does not run as it should, or would not survive the loss of its active.
	Failure Severity = "failure"
)

// Finding is one result of a check.
type Finding struct {
	// Check is a stable name.
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	// Groups are those that it holds for. A finding about the fleet has none.
	Groups  []string `json:"groups,omitempty"`
	Message string   `json:"message"`
	// Details say what else has the same cause.
	Details []string `json:"details,omitempty"`
	// Remedy is set for each warning and failure.
	Remedy string `json:"remedy,omitempty"`

	traits traits
}

type traits struct {
	// lackOfMembers says that the cause is members that do not answer, or too few voters.
	lackOfMembers bool
	// noFailover says that a group would not fail over if its active died now.
	noFailover bool
}

// Text is the message, with the groups' names.
func (f Finding) Text() string {
	if len(f.Groups) == 0 {
		return f.Message
	}
	return handover.Some(f.Groups) + ": " + f.Message
}

// Problems returns the failures, and then the warnings.
func Problems(findings []Finding) []Finding { return Only(findings, Failure, Warning) }

// Only returns the findings that have one of the severities, in the order of those.
func Only(findings []Finding, severities ...Severity) []Finding {
	chosen := []Finding{}
	for _, severity := range severities {
		for _, f := range findings {
			if f.Severity == severity {
				chosen = append(chosen, f)
			}
		}
	}
	return chosen
}

// RequireFailover makes a failure of each warning that a group could not fail over now.
func RequireFailover(findings []Finding) []Finding {
	for i := range findings {
		if findings[i].traits.noFailover {
			findings[i].Severity = Failure
		}
	}
	return findings
}

// An exam gathers the findings of one check after another.
type exam struct {
	View
	now          time.Time
	check, group string
	findings     []Finding
}

// add joins what is found of several groups, so that one fault is one finding.
// A remedy says GROUP, which becomes the name if there is only one.
func (e *exam) add(severity Severity, remedy, format string, args ...any) {
	e.addWith(traits{}, severity, remedy, format, args...)
}

func (e *exam) addWith(t traits, severity Severity, remedy, format string, args ...any) {
	f := Finding{Check: e.check, Severity: severity, Message: fmt.Sprintf(format, args...), Remedy: remedy, traits: t}
	i := slices.IndexFunc(e.findings, func(old Finding) bool {
		return old.Check == f.Check && old.Message == f.Message && old.Remedy == f.Remedy
	})
	if i < 0 {
		i, e.findings = len(e.findings), append(e.findings, f)
	}
	if e.group != "" {
		e.findings[i].Groups = append(e.findings[i].Groups, e.group)
	}
}

// run makes a check, and says passed if it finds nothing.
func (e *exam) run(check, passed string, examine func()) {
	e.check, e.group = check, ""
	before := len(e.findings)
	if examine(); len(e.findings) == before && passed != "" {
		e.group = ""
		e.add(OK, "", "%s", passed)
	}
	for i := before; i < len(e.findings); i++ {
		if f := &e.findings[i]; len(f.Groups) == 1 {
			f.Remedy = strings.ReplaceAll(f.Remedy, "GROUP", f.Groups[0])
		}
	}
}

func (e *exam) eachGroup(examine func(Group)) func() {
	return func() {
		for _, g := range e.Groups {
			e.group = g.Name
			examine(g)
		}
	}
}

// unmet returns the condition if it is False.
func unmet(conditions []metav1.Condition, kind string) *metav1.Condition {
	if c := meta.FindStatusCondition(conditions, kind); c != nil && c.Status == metav1.ConditionFalse {
		return c
	}
	return nil
}

// Diagnose makes every check that status alone allows. A stale view passes none.
func (v View) Diagnose(now time.Time) []Finding { return joinLackOfMembers(v.check(now)) }

// joinLackOfMembers makes one finding of all that follows from members that are lost.
// It leads with what matters most, and has the next step for each group and for the members.
func joinLackOfMembers(findings []Finding) []Finding {
	var rest, related []Finding
	for _, f := range findings {
		if f.traits.lackOfMembers {
			related = append(related, f)
		} else {
			rest = append(rest, f)
		}
	}
	if len(related) < 2 {
		return findings
	}
	order := []string{"running", "reach", "quorum", "failover"}
	slices.SortStableFunc(related, func(a, b Finding) int { return slices.Index(order, a.Check) - slices.Index(order, b.Check) })
	joined, remedies := related[0], []string{related[0].Remedy}
	for i, f := range related[1:] {
		joined.Details, joined.traits.noFailover = append(joined.Details, f.Text()), joined.traits.noFailover || f.traits.noFailover
		if f.Severity == Failure {
			joined.Severity = Failure
		}
		if (f.Check == "running" || f.Check == "reach" && related[i].Check != "reach") && !slices.Contains(remedies, f.Remedy) {
			remedies = append(remedies, f.Remedy)
		}
	}
	joined.Remedy = strings.Join(remedies, "\n")
	return append([]Finding{joined}, rest...)
}

func (v View) check(now time.Time) []Finding {
	e := &exam{View: v, now: now, check: "baton"}
	if v.Stale != "" {
		e.add(Failure, "Ask another cluster, with --context. Then see why: kubectl -n baton-system get pods", "%s", v.Stale)
		return e.findings
	}
	e.run("fleet", "", e.fleet)
	if v.Fleet != "" && !v.unseen {
		e.run("quorum", "", e.quorum)
		e.run("reach", "every member reaches every other, in both directions", e.reach)
		e.run("certificates", "", e.certificates)
		e.run("groups", "every labelled workload's group exists in its cluster", e.missingGroups)
	}
	if len(v.Groups) == 0 {
		e.run("running", "there is no FailoverGroup yet", func() {})
		return e.findings
	}
	e.run("running", "every group runs where it was decided", e.eachGroup(e.running))
	// A witness knows only what runs.
	if slices.ContainsFunc(v.Members, func(m MemberInfo) bool { return m.Name == v.Self && m.Witness }) {
		return e.findings
	}
	e.run("stopped", "", e.eachGroup(e.halted))
	e.run("specs", "every spec and policy is valid, and the same in each cluster that is heard", e.eachGroup(e.specs))
	e.run("enforcement", "no cluster reports trouble with parking or restoring", e.eachGroup(e.enforcement))
	e.run("workloads", "no cluster lacks one of an active's workloads", e.eachGroup(e.workloads))
	e.run("guards", "no cluster reports a pod that lacks its guard", e.eachGroup(e.guards))
	e.run("failover", "", e.eachGroup(e.failover))
	return e.findings
}
