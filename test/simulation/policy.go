package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
)

// policyKind is a policy. It travels as the spec's policy digest.
type policyKind string

const (
	builtin policyKind = "builtin"
	// prefersSelf always wants the asker, and prefersOthers always the others.
	prefersSelf   policyKind = "prefersSelf"
	prefersOthers policyKind = "prefersOthers"
	// random answers at random, and the rest do as their names say.
	random       policyKind = "random"
	wantsNobody  policyKind = "wantsNobody"
	failing      policyKind = "failing"
	neverAnswers policyKind = "neverAnswers"
)

func (r *replica) askPolicy(q member.Question) {
	w := r.w
	var result placement.Result
	var err error
	switch t := policyKind(r.seen.config.spec.PolicyDigest); t {
	case builtin:
		result = w.placeByDefault(q.Input)
	case failing:
		err = errors.New("the policy fails")
	case neverAnswers:
		return
	default:
		result = w.placeHostile(t, q.Input)
	}
	r.after(w.between(ms/5, 3*ms), func() { r.SetPlacement(q, result, err) })
}

func (w *world) placeHostile(t policyKind, in placement.Input) placement.Result {
	var names []string
	for _, c := range in.Clusters {
		if c.Name != in.Self {
			names = append(names, c.Name)
		}
	}
	at, eligible := len(names), len(in.Clusters)
	if t == prefersSelf {
		at = 0
	}
	names = slices.Insert(names, at, in.Self)
	switch t {
	case random:
		w.rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		eligible = w.rand.IntN(len(names) + 1)
	case wantsNobody:
		eligible = 0
	default:
	}
	result := placement.Result{Active: names[:min(eligible, in.Group.MaxActive)]}
	for i, name := range names {
		result.Ranking = append(result.Ranking, placement.Rank{Cluster: name, Eligible: i < eligible, Reason: string(t)})
	}
	return result
}

// policyKey is all of an input that the built-in policy's choice depends on. A
// run with encodeAll checks that claim at each question.
type policyKey struct {
	maxActive         int8
	decided, failback bool
	clusters          [4]clusterKey
}

type clusterKey struct {
	name                                         byte
	live, active, unhealthy, unfit, due, running bool
	failures                                     int8
}

// answers remembers the built-in policy's, which each take longer than much of a run.
var answers = struct {
	sync.RWMutex
	to map[policyKey]placement.Result
}{to: map[policyKey]placement.Result{}}

func (w *world) placeByDefault(in placement.Input) placement.Result {
	g := policyKey{maxActive: int8(in.Group.MaxActive), decided: in.Group.Decided, failback: in.Group.FailbackAfter > 0}
	for i, c := range in.Clusters {
		g.clusters[i] = clusterKey{
			name: c.Name[0], live: c.Live, active: c.Active, unhealthy: len(c.Unhealthy) > 0, unfit: len(c.Unfit) > 0,
			due: c.FitFor >= in.Group.FailbackAfter, running: c.Running > 0 && !g.decided, failures: int8(c.Failures),
		}
	}
	answers.RLock()
	result, ok := answers.to[g]
	answers.RUnlock()
	if ok && !w.encodeAll {
		return result
	}
	fresh, err := policy.Default().Place(context.Background(), in)
	if err != nil {
		w.check.fail("the built-in policy failed: %v", err)
	}
	for i := range fresh.Ranking {
		fresh.Ranking[i].Reason = "the built-in policy says so" // The real one quotes more than the policyKey has.
	}
	if ok && (!slices.Equal(fresh.Active, result.Active) || !slices.Equal(fresh.Ranking, result.Ranking)) {
		w.check.fail("the built-in policy reads more than the simulation's policyKey for its input: %+v", in)
	}
	answers.Lock()
	answers.to[g] = fresh
	answers.Unlock()
	return fresh
}
