package view

import (
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// checkStandbys reports what rehearsals have found. What they could not find out blocks nothing, and so is no problem.
func (ch *checker) checkStandbys(g Group) {
	for _, c := range g.Clusters {
		r := c.Rehearsal
		if r == nil {
			continue
		}
		named := 0
		for _, f := range r.Findings {
			if f.Outcome == string(contract.Failed) {
				named++
				ch.add(Failure, "Mend that in "+c.Name+"; Baton tries again each minute. If the finding is wrong, annotate the workload "+workload.AnnotationRehearse+"=false",
					"%s could not start %s: %s: %s", c.Name, f.Workload, f.Reason, f.Message)
			} else {
				ch.add(Skipped, "", "whether %s could start %s is not known: %s", c.Name, f.Workload, f.Message)
			}
		}
		switch {
		case int(r.Failures) > named:
			ch.add(Failure, "Mend the others first, and these are named", "%s could not start %d more workloads", c.Name, int(r.Failures)-named)
		case r.FailedTakeover != "" && named == 0:
			ch.add(Failure, "Mend the cause. If that changes no pod template, tell Baton by restarting one of the workloads in "+c.Name+", with kubectl rollout restart",
				"the last takeover in %s failed, and nothing has changed there since: %s", c.Name, r.FailedTakeover)
		case r.Outcome == string(contract.Unknown) && len(r.Findings) == 0:
			ch.add(Skipped, "", "%s has yet to finish its rehearsal", c.Name)
		case r.Outcome == string(contract.Passed):
			ch.add(OK, "", "%s has rehearsed every workload, and could start them", c.Name)
		}
	}
}
