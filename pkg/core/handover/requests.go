package handover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	// requestTimeout is how long a Request waits for its cluster.
	requestTimeout = 10 * time.Minute
	// expirySlack is how much longer its order waits before it fails, as that cluster goes by its own clock.
	expirySlack = time.Minute
)

// A Request carries a Retry, Skip, AcceptLoss or Rejoin order to the one cluster that is to act on it. It is stored where it was
// placed, and travels in the group's gossip. It names what the operator saw, so that it does nothing once that has passed (O4).
type Request struct {
	ID      string       `json:"id,omitempty"`
	Action  order.Action `json:"action,omitempty"`
	Cluster string       `json:"cluster,omitempty"`
	// Term is that of an AcceptLoss or a Rejoin. Move, Stage and Attempt name the step of a Retry or a Skip.
	Term    uint64         `json:"term,omitempty"`
	Move    string         `json:"move,omitempty"`
	Stage   contract.Stage `json:"stage,omitzero"`
	Attempt int            `json:"attempt,omitempty"`
	// Until is when it expires, in seconds since the epoch.
	Until int64 `json:"until,omitempty"`
}

// Applied has the IDs of the latest requests that a cluster has carried out, the newest first. Several clusters may each have one open.
type Applied [4]string

func (a Applied) has(id string) bool { return id != "" && slices.Contains(a[:], id) }

func (a Applied) with(id string) Applied { return Applied{id, a[0], a[1], a[2]} }

// requests yields the open requests of this cluster and of those that answer.
func (g *Group) requests(yield func(Request) bool) {
	open := func(r Request) bool { return r.ID != "" && !g.memory.Applied.has(r.ID) && g.env.Wall.Unix() < r.Until }
	if open(g.memory.Request) && !yield(g.memory.Request) {
		return
	}
	for _, p := range g.peers {
		if p.live() && open(p.Request) && !yield(p.Request) {
			return
		}
	}
}

// overrulingAcceptance returns the AcceptLoss request that was given in the seat's present tenure, or the zero Request.
func (g *Group) overrulingAcceptance() Request { return g.acceptance(g.seats.all[0].Base.Since) }

// acceptance returns the latest AcceptLoss request that was given in a tenure or after it, or the zero Request.
// Of two from the same second, every cluster chooses the same one.
func (g *Group) acceptance(since uint64) (found Request) {
	for r := range g.requests {
		if r.Action == order.AcceptLoss && r.Term >= since && cmp.Or(cmp.Compare(r.Until, found.Until), cmp.Compare(r.ID, found.ID)) > 0 {
			found = r
		}
	}
	return found
}

// applyRequests carries out the requests that are for this cluster, and ends its own once that is over.
func (g *Group) applyRequests() {
	if g.memory.Request.ID != "" && (g.deleted || g.Orders().requestOver()) {
		g.memory.Request = Request{}
		g.node.RequestWrite()
	}
	for r := range g.requests {
		if r.Cluster == g.self && g.apply(r) {
			g.memory.Applied = g.memory.Applied.with(r.ID)
			g.node.RequestWrite()
		} else if r.Action == order.AcceptLoss && r.Cluster != g.self {
			g.giveUpDemotion(r)
		}
	}
}

// apply carries out a request, unless what it names has passed. The gate takes an AcceptLoss by itself.
func (g *Group) apply(r Request) bool {
	run, lineage := &g.memory.Run, &g.memory.Lineage
	namesStep := g.atStep(r.Stage) && r.Move == run.Move && r.Attempt == run.Attempt
	switch {
	case r.Action == order.Rejoin && lineage.Diverged && r.Term == lineage.Term:
		*lineage = Lineage{Rejoining: true, Unproven: true}
	case !namesStep:
		return false
	case r.Action == order.Retry:
		run.Attempt, run.Created = run.Attempt+1, false
	case isDatabases(r.Stage) && !run.Stopping && unfencedRival(&g.view, &g.local, &g.memory) != "":
		run.Unfenced, run.Attempt = true, run.Attempt+1
	default:
		run.pass(r.Stage)
		run.Skipped = run.At == r.Stage
	}
	return true
}

// atStep reports whether this cluster's start or stop waits for a stage.
func (g *Group) atStep(stage contract.Stage) bool {
	run, step := &g.memory.Run, g.state.Progress
	return run.current(&g.view) && step.Name != "" && step.Move == run.Move && step.Stage == stage && !slices.Contains(run.Passed, stage)
}

// giveUpDemotion has the databases fenced instead, if a stop waits for their demotion and another cluster is to lead without it.
func (g *Group) giveUpDemotion(accepted Request) {
	run, stage := &g.memory.Run, g.state.Progress.Stage
	if run.Stopping && accepted.Term >= run.Tenure && isDatabases(stage) && g.atStep(stage) {
		run.pass(stage)
		run.Skipped = true
		g.node.RequestWrite()
	}
}

// Request passes an order on to the cluster that is to act on it. The error is for the operator.
func (g *Group) Request(r order.Request) error {
	o := g.Orders()
	if err := o.Validate(r, &order.Directive{}); err != nil {
		return err
	}
	// A cluster that answers may have heard of the old request already, and would act on it after its order had failed.
	old := g.memory.Request
	if _, live := o.stateOf(old.Cluster); live {
		return fmt.Errorf("the %s order for %s has yet to take effect; wait for that", old.Action, old.Cluster)
	}
	request := Request{ID: r.ID, Action: r.Action, Cluster: r.Cluster, Term: r.Term, Until: g.env.Wall.Add(requestTimeout).Unix()}
	var err error
	switch state, live := o.stateOf(r.Cluster); {
	case r.Cluster != "" && !live:
		err = fmt.Errorf("%s is unreachable, or lacks the group", r.Cluster)
	case r.Action == order.AcceptLoss:
		err = o.validateAcceptance(r, state)
	case r.Action != order.Rejoin:
		err = o.nameStep(&request)
	case !state.Data.Diverged:
		err = fmt.Errorf("%s has not diverged, so there is nothing to rejoin", r.Cluster)
	case o.seats.countFilled() == 0 || o.seats.fills(r.Cluster):
		err = errors.New("no other cluster leads the data, so there is no primary to follow")
	default:
		request.Term = state.Data.Term
	}
	if err == nil {
		g.memory.Request = request
		g.node.RequestWrite()
	}
	return err
}

func (o OrderView) validateAcceptance(r order.Request, target State) error {
	s := o.seats.all[0]
	holder, _ := o.stateOf(s.holder)
	switch {
	case r.Term != o.seats.term():
		return fmt.Errorf("the group has moved since the order was written: the order is for term %d, but the group's status.term is %d", r.Term, o.seats.term())
	case !hasData(o.view, o.local) && target.Data == DataState{}:
		return errors.New("the group has no databases and no spec.data, so no takeover waits for this order")
	case target.Data.Loss != Loss{}, !s.renewing, holder.Data.Loss != Loss{}, holder.Data.Pending:
	case s.holder == r.Cluster && target.Phase != Stopping && isDatabases(target.Progress.Stage) && slices.ContainsFunc(target.Databases, isStandby):
	case s.holder != r.Cluster && holder.Phase == Stopping && isDatabases(holder.Progress.Stage):
	case s.holder == r.Cluster:
		return fmt.Errorf("%s is active, and waits for no writes", r.Cluster)
	default:
		return fmt.Errorf("%s holds the group, so no write need be lost; use kubectl baton switch", s.holder)
	}
	return nil
}

// nameStep fills in the step that a Retry or a Skip is for.
func (o OrderView) nameStep(r *Request) error {
	var clusters []string
	var state State
	for _, name := range appendName(slices.Clip(o.clusterNames), o.seats.lastWinner()) {
		if s, live := o.stateOf(name); live && s.Progress.Name != "" && cmp.Or(r.Cluster, name) == name {
			clusters, state = append(clusters, name), s
		}
	}
	switch step := state.Progress; {
	case len(clusters) == 0:
		return errors.New("no wave or step is under way")
	case len(clusters) > 1:
		return fmt.Errorf("say which cluster is meant: %s", ListFew(clusters))
	case step.Stage == contract.BeforeAll:
		return fmt.Errorf("%s waits because it could lose writes, and only kubectl baton accept-loss ends that", clusters[0])
	case r.Action == order.Retry && step.Stage.Part != contract.StepJob:
		return fmt.Errorf("%s is at the step %s. That is no Job, and Baton keeps trying it by itself", clusters[0], step.Describe())
	case isDatabases(step.Stage) && state.Phase == Stopping:
		return fmt.Errorf("skipping the demotion could lose writes. Call the move off with kubectl baton switch %s --to %s, or go on with kubectl baton accept-loss %[1]s --to %[3]s",
			o.spec.Name, clusters[0], cmp.Or(state.Handover.To, "CLUSTER"))
	default:
		r.Cluster, r.Move, r.Stage, r.Attempt = clusters[0], step.Move, step.Stage, step.Attempt
		return nil
	}
}

// requestOver reports whether this cluster's request has been carried out, or can no longer be.
func (o OrderView) requestOver() bool {
	r, s := o.pending, o.seats.all[0]
	target, _ := o.stateOf(r.Cluster)
	holder, _ := o.stateOf(s.holder)
	switch {
	case target.Applied.has(r.ID) || o.env.Wall.Add(-expirySlack).Unix() >= r.Until:
		return true
	case target.Phase == "": // A leader that has only just started has heard from nobody.
		return false
	case r.Action == order.AcceptLoss:
		leads := s.filled() && holder.claims(s.Base) && holder.Data.Term == s.Base.Since && o.takeover.From == ""
		promoted := !holder.Data.Pending && (holder.Phase == Active || s.holder != r.Cluster)
		return leads && (promoted || s.Base.Since > r.Term)
	case r.Action == order.Rejoin:
		return !target.Data.Diverged
	}
	step := target.Progress
	return step.Move != r.Move || step.Stage != r.Stage || step.Attempt != r.Attempt
}

// RequestProgress says how far an order that was passed on by Request has got.
func (o OrderView) RequestProgress(r order.Request) order.Result {
	var cluster string
	var state State
	for _, name := range appendName(slices.Clip(o.clusterNames), o.seats.lastWinner()) {
		if s, _ := o.stateOf(name); s.Applied.has(r.ID) {
			cluster, state = name, s
		}
	}
	done := func(format string) order.Result {
		return order.Result{Phase: order.Done, Message: fmt.Sprintf(format, cluster)}
	}
	switch {
	case cluster == "" && o.pending.ID == r.ID:
		return running("%s", cmp.Or(o.TakeoverProgress(o.pending.Cluster).Message, "waiting for "+o.pending.Cluster))
	case cluster == "" && (o.stored.ID == r.ID || o.applied.has(r.ID) && !o.state.Applied.has(r.ID)): // Its end, or its effect here, is being stored.
		return order.Result{}
	case cluster == "" && r.Action == order.AcceptLoss && o.seats.countFilled() > 0:
		return order.Result{Phase: order.Failed, Message: "the order was not needed, and nothing was lost by it: " + o.seats.all[0].holder + " holds the group"}
	case cluster == "":
		return order.Result{Phase: order.Failed, Message: "the order no longer applies: the group has gone on, another order has replaced it, or Baton restarted here before it had stored the order. See kubectl baton status"}
	case r.Action == order.Retry:
		return done("%s runs the step again")
	case r.Action == order.Skip:
		return done("%s goes on with the next step")
	case r.Action == order.Rejoin && state.Data.Rejoining:
		return running("%s is making its databases standbys", cluster)
	case r.Action == order.Rejoin:
		return done("the databases in %s are standbys, and keep their data. Unless their operator rewinds them, copy them from the primary again")
	}
	if result := o.TakeoverProgress(cluster); result.Phase != "" {
		return result
	}
	return order.Result{Phase: order.Failed, Message: cluster + " was promoted, but did not keep the group"}
}
