package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	day = 24 * time.Hour
	// CertificateWarnPeriod is how long before a certificate expires a warning is given.
	// It is less than the 30 days that are left when cert-manager renews one.
	CertificateWarnPeriod = 21 * day
	// caWarnPeriod is longer, because replacing a CA needs a change in every member.
	caWarnPeriod = 60 * day
)

var causedByMissingMembers = findingFlags{membersMissing: true}

func (ch *checker) checkFleet() {
	switch {
	case ch.Fleet == "" && len(ch.Groups) > 0 && !slices.ContainsFunc(ch.Groups, func(g Group) bool { return g.object.Spec.FollowDNS == nil }):
		ch.add(Warning, "Apply a Fleet to every cluster, so that votes keep each group exclusive", "there is no Fleet, so DNS alone decides, and two clusters can run a group at once")
	case ch.Fleet == "":
		ch.add(Failure, "Apply the same Fleet to every cluster; kubectl baton init writes one", "this cluster has no Fleet")
	case ch.fleetPending:
		ch.add(Warning, "Try again. If it lasts, read: kubectl -n baton-system logs deploy/baton", "Baton has not yet acted on the latest change to Fleet %s", ch.Fleet)
	}
	ch.addIfFalse(ch.Conditions, status.SpecValid, Failure, "Mend the Fleet, and apply it to every member")
	ch.addIfFalse(ch.Conditions, status.StoreValid, Failure, "Switch any group away from this cluster. If the store is damaged, then delete the ConfigMap baton-system/baton-store, and the cluster votes again")
	ch.addIfFalse(ch.Conditions, status.InSync, Warning, "Apply the same Fleet to every member, the witness's file included")
	ch.addIfFalse(ch.Conditions, status.VotersSettled, Warning, "Wait before you change the voters again. It needs each group's active, and a majority of the old voters and of the new")
}

// countVoters counts the voters that this member reaches, and names the others.
func (v View) countVoters() (reached int, lost []string) {
	for _, m := range v.Members {
		if m.Voter && m.Reachable() {
			reached++
		} else if m.Voter {
			lost = append(lost, m.Name)
		}
	}
	return reached, lost
}

func (ch *checker) checkQuorum() {
	reached, lost := ch.countVoters()
	all := reached + len(lost)
	switch margin := reached - all/2 - 1; {
	case margin < 0:
		ch.addFlagged(causedByMissingMembers, Failure, "Bring back "+handover.ListFew(lost), "there is no quorum: %s", ch.Quorum())
	case all < 3:
		ch.addFlagged(causedByMissingMembers, Warning, "Add a witness, or a third cluster", "%s, and it takes three to fail over from a dead one", ch.Quorum())
	case margin == 0:
		ch.addFlagged(causedByMissingMembers, Warning, "Bring back "+handover.ListFew(lost)+", and put off maintenance of the others", "%s; one more loss ends the quorum", ch.Quorum())
	default:
		ch.add(OK, "", "%s; the quorum can lose %d more", ch.Quorum(), margin)
	}
}

func (ch *checker) checkLinks() {
	if ch.cutOff() {
		for _, m := range ch.Members {
			if m.Name != ch.Self {
				ch.addFlagged(causedByMissingMembers, Warning, "If the others are up, mend the network of "+ch.Self+", and check the addresses and CAs in its Fleet", "%s cannot reach %s: %s", ch.Self, m.Name, cmp.Or(m.Message, "no answer"))
			}
		}
		return
	}
	var linksUnknown []string
	for _, to := range ch.Members {
		var from []string
		cause := to.Message
		for _, m := range ch.Members {
			if link := m.LinkTo(to.Name); m.Name != to.Name && (link.Known && !link.OK || m.Name == ch.Self && !to.Reachable()) {
				from, cause = append(from, m.Name), cmp.Or(cause, link.Cause)
			}
		}
		switch {
		case to.State == "Down":
			ch.addFlagged(causedByMissingMembers, Warning, fmt.Sprintf("See that Baton runs in %s, and that TCP passes to %s", to.Name, to.Address), "no member reaches %s: %s", to.Name, cmp.Or(cause, "no answer"))
		case cause == member.NotVoting:
			ch.addFlagged(causedByMissingMembers, Warning, "Bring back the API server of "+to.Name+", and until then leave its Baton pods running", "%s answers, but %s", to.Name, cause)
		case from != nil:
			remedy := fmt.Sprintf("Let TCP pass from %s to %s, and check %s's address and caBundle in the Fleet of %[1]s", handover.ListFew(from), to.Address, to.Name)
			ch.add(Warning, remedy, "%s cannot reach %s: %s", handover.ListFew(from), to.Name, cmp.Or(cause, "no answer"))
		}
		if to.State != "Down" && !to.ReachesRest {
			linksUnknown = append(linksUnknown, to.Name)
		}
	}
	if linksUnknown != nil {
		ch.add(Skipped, "Run kubectl baton doctor there too", "this member does not know all that %s can reach", handover.ListFew(linksUnknown))
	}
}

// checkMissingGroups reports workloads that are labelled for a group which their cluster lacks.
// Clusters that report the same workloads share one finding.
func (ch *checker) checkMissingGroups() {
	var missing []v1alpha1.MissingGroup
	clusters := map[v1alpha1.MissingGroup][]string{}
	for _, m := range ch.Members {
		for _, g := range m.MissingGroups {
			if clusters[g] == nil {
				missing = append(missing, g)
			}
			clusters[g] = append(clusters[g], m.Name)
		}
	}
	for _, g := range missing {
		remedy, subject := "Apply that FailoverGroup there, or correct the label "+workload.LabelGroup, g.Workload+" is"
		if g.Nearest != "" {
			remedy += ". The nearest existing group is " + g.Nearest
		}
		if g.Count > 1 {
			subject = fmt.Sprintf("%s and %d more are", g.Workload, g.Count-1)
		}
		ch.add(Failure, remedy, "%s labelled for group %s, which does not exist in %s, so Baton neither starts nor moves it there", subject, g.Name, handover.ListFew(clusters[g]))
	}
}

// CheckExpiry returns the finding for one certificate. It is a warning once less than warnPeriod is left.
func CheckExpiry(what string, expires, now time.Time, warnPeriod time.Duration, remedy string) Finding {
	f, date := Finding{Check: "certificates", Remedy: remedy}, expires.UTC().Format(time.DateOnly)
	switch left := expires.Sub(now); {
	case left <= 0:
		f.Severity, f.Message = Failure, what+" expired on "+date
	case left < warnPeriod:
		f.Severity, f.Message = Warning, what+" expires in "+duration.HumanDuration(left)
	default:
		f.Severity, f.Message, f.Remedy = OK, what+" expires on "+date, ""
	}
	return f
}

func (ch *checker) checkCertificates() {
	// These describe the valid certificate that expires soonest.
	var soonest time.Time
	var soonestName string
	before := len(ch.findings)
	check := func(what string, expires time.Time, warnPeriod time.Duration, remedy string) {
		switch f := CheckExpiry(what, expires, ch.now, warnPeriod, remedy); {
		case expires.IsZero():
		case f.Severity != OK:
			ch.add(f.Severity, f.Remedy, "%s", f.Message)
		case soonest.IsZero() || expires.Before(soonest):
			soonest, soonestName = expires, what
		}
	}
	var unknown []string
	for _, m := range ch.Members {
		check(m.Name+"'s CA", m.CAExpires, caWarnPeriod, "kubectl baton rotate-ca "+m.Name)
		remedy := "See why it is not renewed, in " + m.Name + ": kubectl -n baton-system describe certificate baton-identity"
		if m.Witness {
			remedy = "kubectl baton renew " + m.Name + ", and copy the new pair to its host"
		}
		if m.CertificateExpires == nil {
			unknown = append(unknown, m.Name)
		} else {
			check(m.Name+"'s certificate", m.CertificateExpires.Time, CertificateWarnPeriod, remedy)
		}
	}
	if len(ch.findings) == before && soonestName != "" {
		ch.add(OK, "", "the first to expire is %s, on %s", soonestName, soonest.UTC().Format(time.DateOnly))
	}
	if unknown != nil {
		ch.add(Skipped, "", "this member has not heard of the certificate of %s", handover.ListFew(unknown))
	}
}
