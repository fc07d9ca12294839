package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	day = 24 * time.Hour
	// CertificateNotice is less than the 30 days that are left when cert-manager renews.
	CertificateNotice = 21 * day
	// A CA takes a change in every member.
	caNotice = 60 * day
)

var lackOfMembers = traits{lackOfMembers: true}

func (e *exam) fleet() {
	switch {
	case e.Fleet == "" && len(e.Groups) > 0 && !slices.ContainsFunc(e.Groups, func(g Group) bool { return g.object.Spec.FollowDNS == nil }):
		e.add(Warning, "Apply a Fleet to every cluster, so that votes keep each group exclusive", "there is no Fleet, so DNS alone decides, and two clusters can run a group at once")
	case e.Fleet == "":
		e.add(Failure, "Apply the same Fleet to every cluster; kubectl baton init writes one", "this cluster has no Fleet")
	case e.unseen:
		e.add(Warning, "Try again. If it lasts, read: kubectl -n baton-system logs deploy/baton", "Baton has not yet acted on the latest change to Fleet %s", e.Fleet)
	}
	for _, c := range []struct {
		kind     string
		severity Severity
		remedy   string
	}{
		{status.SpecValid, Failure, "Mend the Fleet, and apply it to every member"},
		{status.StoreValid, Failure, "Switch any group away from this cluster. If the store is damaged, then delete the ConfigMap baton-system/baton-store, and the cluster votes again"},
		{status.InSync, Warning, "Apply the same Fleet to every member, the witness's file included"},
		{status.VotersSettled, Warning, "Wait before you change the voters again. It needs each group's active, and a majority of the old voters and of the new"},
	} {
		if found := unmet(e.Conditions, c.kind); found != nil {
			e.add(c.severity, c.remedy, "%s", found.Message)
		}
	}
}

// voters counts those that this member reaches, and names the rest.
func (v View) voters() (reached int, lost []string) {
	for _, m := range v.Members {
		if m.Voter && m.State == "Reachable" {
			reached++
		} else if m.Voter {
			lost = append(lost, m.Name)
		}
	}
	return reached, lost
}

func (e *exam) quorum() {
	reached, lost := e.voters()
	all := reached + len(lost)
	switch margin := reached - all/2 - 1; {
	case margin < 0:
		e.addWith(lackOfMembers, Failure, "Bring back "+handover.Some(lost), "there is no quorum: %s", e.Quorum())
	case all < 3:
		e.addWith(lackOfMembers, Warning, "Add a witness, or a third cluster", "%s, and it takes three to fail over from a dead one", e.Quorum())
	case margin == 0:
		e.addWith(lackOfMembers, Warning, "Bring back "+handover.Some(lost)+", and put off maintenance of the others", "%s; one more loss ends the quorum", e.Quorum())
	default:
		e.add(OK, "", "%s; the quorum can lose %d more", e.Quorum(), margin)
	}
}

func (e *exam) reach() {
	if e.cutOff() {
		for _, m := range e.Members {
			if m.Name != e.Self {
				e.addWith(lackOfMembers, Warning, "If the others are up, mend the network of "+e.Self+", and check the addresses and CAs in its Fleet", "%s cannot reach %s: %s", e.Self, m.Name, cmp.Or(m.Message, "no answer"))
			}
		}
		return
	}
	var unheard []string
	for _, to := range e.Members {
		var from []string
		cause := to.Message
		for _, m := range e.Members {
			if link := m.Reach(to.Name); m.Name != to.Name && (link.Known && !link.OK || m.Name == e.Self && to.State != "Reachable") {
				from, cause = append(from, m.Name), cmp.Or(cause, link.Cause)
			}
		}
		switch {
		case to.State == "Down":
			e.addWith(lackOfMembers, Warning, fmt.Sprintf("See that Baton runs in %s, and that TCP passes to %s", to.Name, to.Address), "no member reaches %s: %s", to.Name, cmp.Or(cause, "no answer"))
		case cause == status.NotVoting:
			e.addWith(lackOfMembers, Warning, "Bring back the API server of "+to.Name+", and until then leave its Baton pods running", "%s answers, but %s", to.Name, cause)
		case from != nil:
			e.add(Warning, openPath(handover.Some(from), to), "%s cannot reach %s: %s", handover.Some(from), to.Name, cmp.Or(cause, "no answer"))
		}
		if to.State != "Down" && !to.ReachesRest {
			unheard = append(unheard, to.Name)
		}
	}
	if unheard != nil {
		e.add(Skipped, "Run kubectl baton doctor there too", "this member does not know all that %s can reach", handover.Some(unheard))
	}
}

func openPath(from string, to MemberInfo) string {
	return fmt.Sprintf("Let TCP pass from %s to %s, and check %s's address and caBundle in the Fleet of %[1]s", from, to.Address, to.Name)
}

// missingGroups reports the workloads that no group manages, once for all clusters that have the same.
func (e *exam) missingGroups() {
	var missing []v1alpha1.MissingGroup
	clusters := map[v1alpha1.MissingGroup][]string{}
	for _, m := range e.Members {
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
		e.add(Failure, remedy, "%s labelled for group %s, which does not exist in %s, so Baton neither starts nor moves it there", subject, g.Name, handover.Some(clusters[g]))
	}
}

// Expiry judges one certificate, and warns from notice ahead.
func Expiry(what string, expires, now time.Time, notice time.Duration, remedy string) Finding {
	f, date := Finding{Check: "certificates", Remedy: remedy}, expires.UTC().Format(time.DateOnly)
	switch left := expires.Sub(now); {
	case left <= 0:
		f.Severity, f.Message = Failure, what+" expired on "+date
	case left < notice:
		f.Severity, f.Message = Warning, what+" expires in "+duration.HumanDuration(left)
	default:
		f.Severity, f.Message, f.Remedy = OK, what+" expires on "+date, ""
	}
	return f
}

func (e *exam) certificates() {
	var first time.Time
	var whose string
	before := len(e.findings)
	look := func(what string, expires time.Time, notice time.Duration, remedy string) {
		switch f := Expiry(what, expires, e.now, notice, remedy); {
		case expires.IsZero():
		case f.Severity != OK:
			e.add(f.Severity, f.Remedy, "%s", f.Message)
		case first.IsZero() || expires.Before(first):
			first, whose = expires, what
		}
	}
	var unknown []string
	for _, m := range e.Members {
		look(m.Name+"'s CA", m.CAExpires, caNotice, "kubectl baton rotate-ca "+m.Name)
		remedy := "See why it is not renewed, in " + m.Name + ": kubectl -n baton-system describe certificate baton-identity"
		if m.Witness {
			remedy = "kubectl baton renew " + m.Name + ", and copy the new pair to its host"
		}
		if m.CertificateExpires == nil {
			unknown = append(unknown, m.Name)
		} else {
			look(m.Name+"'s certificate", m.CertificateExpires.Time, CertificateNotice, remedy)
		}
	}
	if len(e.findings) == before && whose != "" {
		e.add(OK, "", "the first to expire is %s, on %s", whose, first.UTC().Format(time.DateOnly))
	}
	if unknown != nil {
		e.add(Skipped, "", "this member has not heard of the certificate of %s", handover.Some(unknown))
	}
}
