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

// temper is a policy. It travels as the spec's policy digest.
type temper string

const (
	builtin temper = "builtin"
	// selfish always wants the asker, and modest always the others.
	selfish temper = "selfish"
	modest  temper = "modest"
	// fickle answers at random, idle wants nobody, failing fails and mute never answers.
	fickle  temper = "fickle"
	idle    temper = "idle"
	failing temper = "failing"
	mute    temper = "mute"
)

func (r *replica) consult(q member.Question) {
	w := r.w
	var result placement.Result
	var err error
	switch t := temper(r.seen.config.spec.PolicyDigest); t {
	case builtin:
		result = w.placeByDefault(q.Input)
	case failing:
		err = errors.New("the policy fails")
	case mute:
		return
	default:
		result = w.placeBadly(t, q.Input)
	}
	r.after(w.between(ms/5, 3*ms), func() { r.Placed(q, result, err) })
}

func (w *world) placeBadly(t temper, in placement.Input) placement.Result {
	var names []string
	for _, c := range in.Clusters {
		if c.Name != in.Self {
			names = append(names, c.Name)
		}
	}
	at, eligible := len(names), len(in.Clusters)
	if t == selfish {
		at = 0
	}
	names = slices.Insert(names, at, in.Self)
	switch t {
	case fickle:
		w.rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		eligible = w.rand.IntN(len(names) + 1)
	case idle:
		eligible = 0
	default:
	}
	result := placement.Result{Active: names[:min(eligible, in.Group.MaxActive)]}
	for i, name := range names {
		result.Ranking = append(result.Ranking, placement.Rank{Cluster: name, Eligible: i < eligible, Reason: string(t)})
	}
	return result
}

// gist is all of an input that the built-in policy's choice depends on. A
// thorough run checks that claim at each question.
type gist struct {
	maxActive         int8
	decided, failback bool
	clusters          [4]clusterGist
}

type clusterGist struct {
	name                                         byte
	live, active, unhealthy, unfit, due, running bool
	failures                                     int8
}

// answers remembers the built-in policy's, which each take longer than much of a run.
var answers = struct {
	sync.RWMutex
	to map[gist]placement.Result
}{to: map[gist]placement.Result{}}

func (w *world) placeByDefault(in placement.Input) placement.Result {
	g := gist{maxActive: int8(in.Group.MaxActive), decided: in.Group.Decided, failback: in.Group.FailbackAfter > 0}
	for i, c := range in.Clusters {
		g.clusters[i] = clusterGist{
			name: c.Name[0], live: c.Live, active: c.Active, unhealthy: len(c.Unhealthy) > 0, unfit: len(c.Unfit) > 0,
			due: c.FitFor >= in.Group.FailbackAfter, running: c.Running > 0 && !g.decided, failures: int8(c.Failures),
		}
	}
	answers.RLock()
	result, ok := answers.to[g]
	answers.RUnlock()
	if ok && !w.thorough {
		return result
	}
	fresh, err := policy.Default().Place(context.Background(), in)
	if err != nil {
		w.check.fail("the built-in policy failed: %v", err)
	}
	for i := range fresh.Ranking {
		fresh.Ranking[i].Reason = "the built-in policy says so" // The real one quotes more than the gist.
	}
	if ok && (!slices.Equal(fresh.Active, result.Active) || !slices.Equal(fresh.Ranking, result.Ranking)) {
		w.check.fail("the built-in policy reads more than the simulation's gist of its input: %+v", in)
	}
	answers.Lock()
	answers.to[g] = fresh
	answers.Unlock()
	return fresh
}
