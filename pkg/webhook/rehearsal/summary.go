package rehearsal

import (
	"cmp"
	"slices"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

// summarize returns each standby group's status. The caller must hold mu.
func (c *Controller) summarize(standbys []cache.Group, short map[string]contract.Finding) map[string]contract.Rehearsal {
	statuses := map[string]contract.Rehearsal{}
	for _, g := range standbys {
		var failures, doubts []contract.Finding
		complete, pending := true, false
		for _, m := range g.Members {
			f, current := c.findingOf(m, short)
			f.Workload, complete = m.Key, complete && current
			switch f.Outcome {
			case contract.Failed:
				failures = append(failures, f)
			case contract.Unknown:
				doubts = append(doubts, f)
			default:
				pending = pending || f.Outcome == ""
			}
		}
		findings := append(failures, doubts...) //nolint:gocritic // Only the length of failures is used again.
		s := contract.Rehearsal{Outcome: contract.Passed, Findings: findings[:min(len(findings), contract.MaxFindings)], Failures: len(failures)}
		if len(findings) > 0 {
			s.Outcome = findings[0].Outcome
		} else if pending {
			s.Outcome = contract.Unknown
		}
		if complete {
			s.After = g.Desired.Verdict.RehearseAfter
		}
		statuses[g.Name] = s
	}
	return statuses
}

// findingOf returns what is known of a workload, which is zero until it has been rehearsed,
// and whether nothing newer is due. A failure stands until a rehearsal ends it.
func (c *Controller) findingOf(m cache.GroupMember, short map[string]contract.Finding) (_ contract.Finding, current bool) {
	r := c.records[m.UID]
	switch f, isShort := short[m.Key]; {
	case r == nil:
		return preflight.Doubt("NoPodTemplate", "Baton can rehearse only a workload that has a pod template"), true
	case f.Outcome != "":
		return f, true
	case isShort || r.began.IsZero() || r.tried != r.wanted && r.result.Outcome != contract.Failed:
		return contract.Finding{}, false
	}
	return r.result.Finding, r.current()
}

// checkQuotas returns, by key, a finding for each workload whose quota has no room for all that a takeover
// would start. The finding is zero until that has lasted a moment, as a quota's status lags behind its pods.
func (c *Controller) checkQuotas(timer *loop.Timer, standbys []cache.Group) map[string]contract.Finding {
	c.shortfalls.StartPass()
	short := map[string]contract.Finding{}
	for _, g := range standbys {
		byNamespace := map[string][]cache.GroupMember{}
		for _, m := range g.Members {
			byNamespace[m.Ref.Namespace] = append(byNamespace[m.Ref.Namespace], m)
		}
		for namespace, members := range byNamespace {
			for _, s := range c.shortfallsIn(namespace, members, g) {
				var f contract.Finding
				if c.shortfalls.Lasted(timer, g.Name+"/"+s.Quota, firstRetry) {
					f = preflight.Failure("FailedCreate", "exceeded quota: ResourceQuota %s has no room for all of the group's pods; raise its %s", s.Quota, s.Raise)
				}
				for _, key := range s.Keys {
					short[key] = cmp.Or(short[key], f)
				}
			}
		}
	}
	return short
}

// shortfallsIn counts the pods of all services together, and beside them those of one Job at a time.
func (c *Controller) shortfallsIn(namespace string, members []cache.GroupMember, g cache.Group) []quota.Shortfall {
	quotas, limits := c.cfg.Cache.Quotas(namespace), c.cfg.Cache.Limits(namespace)
	if len(quotas) == 0 {
		return nil
	}
	var services []quota.Demand
	jobs := map[quota.Template][]quota.Demand{}
	for _, m := range members {
		d := demandOf(m, g)
		if d.Template == nil {
			continue
		}
		if m.Kind.Batch() || m.Kind.StartsJobs {
			jobs[*d.Template] = append(jobs[*d.Template], d)
		} else {
			services = append(services, d)
		}
	}
	all := quota.Shortfalls(quotas, limits, services)
	if len(all) > 0 {
		return all
	}
	for _, alike := range jobs {
		for _, s := range quota.Shortfalls(quotas, limits, append(slices.Clip(services), alike[0])) {
			s.Keys = nil
			for _, d := range alike {
				s.Keys = append(s.Keys, d.Key)
			}
			all = append(all, s)
		}
	}
	return all
}

// demandOf returns what a member's pods would ask of the quotas after a takeover.
func demandOf(m cache.GroupMember, g cache.Group) quota.Demand {
	d := m.Demand()
	if d.Template != nil && !g.Desired.RequiresGuard(m.Object) {
		d.Template = d.Template.WithoutGuards()
	}
	return d
}
