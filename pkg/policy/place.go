package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// Place says which clusters should hold the group's seats, and why each ranks
// where it does. After an error nothing should move. The result must not be changed.
func (p *Policy) Place(ctx context.Context, in placement.Input) (placement.Result, error) {
	if p.traits.HasPlacementRules {
		r, err := p.placement.evaluate(ctx, in.Group.Name, in)
		return r.Placement, err
	}
	return cached(placementCache, placementCacheKey(in), func() (placement.Result, error) { return builtin().place(ctx, in) })
}

// placementCacheKey reduces the input to what the built-in ranking reads when the user has added no rules.
func placementCacheKey(in placement.Input) placement.Input {
	in.Now, in.Self, in.Group.Name, in.History, in.Clusters = 0, "", "", nil, slices.Clone(in.Clusters)
	for i := range in.Clusters {
		c := &in.Clusters[i]
		c.Labels, c.Running, c.FitFor = nil, min(c.Running, 1), min(c.FitFor, in.Group.FailbackAfter)
	}
	return in
}

func (p *compiledPolicy) place(ctx context.Context, in placement.Input) (placement.Result, error) {
	if in.Version != placement.Version {
		return placement.Result{}, fmt.Errorf("the input has version %d, and this release reads version %d", in.Version, placement.Version)
	}
	in.History, in.Clusters = orEmpty(in.History), slices.Clone(orEmpty(in.Clusters))
	for i := range in.Clusters {
		c := &in.Clusters[i]
		c.Unhealthy, c.Unfit, c.Labels = orEmpty(c.Unhealthy), orEmpty(c.Unfit), orEmptyMap(c.Labels)
	}
	answer, err := evalInput(ctx, p.placement, in)
	if err != nil {
		return placement.Result{}, err
	}
	ranking, err := p.readRanking(answer, in)
	if err != nil {
		return placement.Result{}, err
	}
	result := placement.Result{Active: []string{}, Ranking: ranking}
	for _, rank := range ranking {
		if rank.Eligible && len(result.Active) < in.Group.MaxActive {
			result.Active = append(result.Active, rank.Cluster)
		}
	}
	return result, nil
}

// readRanking reads the built-in ranking. The answer also holds the values of the user's hooks, so that a
// hook with a wrong value is an error and is not silently ignored.
func readRanking(answer ast.Value, in placement.Input) ([]placement.Rank, error) {
	parts, ok := answer.(*ast.Array)
	if !ok {
		return nil, errors.New("the ranking is undefined")
	}
	if _, err := readMessages("a reason in stop, manual or excluded", parts.Elem(1).Value); err != nil {
		return nil, err
	}
	excluded, err := readMessages("a key of excluded", parts.Elem(2).Value)
	if err != nil {
		return nil, err
	}
	if err := checkInGroup("excluded", excluded, in); err != nil {
		return nil, err
	}
	ranks, ok := parts.Elem(0).Value.(*ast.Array)
	if !ok || ranks.Len() != len(in.Clusters) {
		return nil, errors.New("the ranking does not hold each cluster once")
	}
	ranking := make([]placement.Rank, 0, len(in.Clusters))
	ranks.Foreach(func(rank *ast.Term) {
		cluster, _ := rank.Get(ast.InternedTerm("cluster")).Value.(ast.String)
		reason, _ := rank.Get(ast.InternedTerm("reason")).Value.(ast.String)
		ranking = append(ranking, placement.Rank{
			Cluster: string(cluster), Eligible: rank.Get(ast.InternedTerm("eligible")).Value == ast.Boolean(true), Reason: Clip(string(reason)),
		})
	})
	return ranking, nil
}

// readPlacement turns a user's list of names into a ranking of every cluster.
func readPlacement(answer ast.Value, in placement.Input) ([]placement.Rank, error) {
	if answer == nil {
		return nil, errors.New("placement is undefined for this input; to run nowhere, make it []")
	}
	list, ok := answer.(*ast.Array)
	if !ok {
		return nil, fmt.Errorf("%w: placement must be an array of cluster names (got %s)", errType, ast.ValueName(answer))
	}
	var names []string
	var ranking []placement.Rank
	for i := range list.Len() {
		name, ok := list.Elem(i).Value.(ast.String)
		if !ok {
			return nil, fmt.Errorf("%w: placement must hold cluster names (got %s)", errType, ast.ValueName(list.Elem(i).Value))
		}
		if slices.Contains(names, string(name)) {
			return nil, fmt.Errorf("placement names %q twice", Clip(string(name)))
		}
		names = append(names, string(name))
		if err := checkInGroup("placement", names[i:], in); err != nil {
			return nil, err
		}
		ranking = append(ranking, placement.Rank{Cluster: string(name), Eligible: true, Reason: fmt.Sprintf("number %d in the policy's placement", i+1)})
	}
	for _, c := range in.Clusters {
		if !slices.Contains(names, c.Name) {
			ranking = append(ranking, placement.Rank{Cluster: c.Name, Reason: "not in the policy's placement"})
		}
	}
	return ranking, nil
}

func checkInGroup(hook string, names []string, in placement.Input) error {
	for _, name := range names {
		if !slices.ContainsFunc(in.Clusters, func(c placement.Cluster) bool { return c.Name == name }) {
			return fmt.Errorf("%s names %q, which is not one of the group's clusters", hook, Clip(name))
		}
	}
	return nil
}
