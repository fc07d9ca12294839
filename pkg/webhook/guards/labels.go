package guards

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// maxQueuedLabelWrites bounds how stale a queued write can get. Later passes queue the others.
	maxQueuedLabelWrites = 200
	// labelRetry is how long an object is left alone after the cluster has refused to have it labelled.
	labelRetry = time.Minute
)

// A labelWrite changes what Baton has put on one pod or workload.
type labelWrite struct {
	uid types.UID
	do  func(context.Context) error
}

// reconcileLabels keeps Baton's label on the pods of an exclusive member, and takes it off those of any other.
// It releases a guard only when the user has said that the pod is not to have one.
func (p *pass) reconcileLabels(m cache.GroupMember, desired workload.DesiredState) {
	w, exclusive := p.cfg.Writer, desired.MustStop(m.Object)
	for _, pod := range m.AllPods() {
		switch {
		case hasLeft(m, pod, desired):
			p.queueLabelWrite(pod.UID, func(ctx context.Context) error { return w.RemoveFromGroup(ctx, pod) })
		case exclusive && lacksLabel(m, pod, desired):
			origin := pod.Origin
			if !m.Loose() {
				origin = m.Origin()
			}
			p.queueLabelWrite(pod.UID, func(ctx context.Context) error { return w.AddToGroup(ctx, pod, m.Group, origin) })
		case pod.Guard.Armed() && !pod.Terminating() && desired.AllowsNamespace(m.Object) && desired.ReleasesGuard(m.Object, pod.Guard.Group) && m.FormerWorkload == nil:
			p.queueLabelWrite(pod.UID, func(ctx context.Context) error { return w.ReleaseGuard(ctx, pod) })
		}
	}
	if group := desired.WantedMemberOf(m.Object); group != m.MemberOf && !m.Deleting {
		p.queueLabelWrite(m.UID, func(ctx context.Context) error { return w.RecordMembership(ctx, m.Object, group) })
	}
	for _, child := range m.Children {
		if exclusive && !child.Idle && child.MemberOf != m.Group && p.cfg.Cache.Workload(child.Ref) == nil {
			p.queueLabelWrite(child.UID, func(ctx context.Context) error { return w.LabelChild(ctx, child.Ref, &m.Group) })
		}
	}
}

// hasLeft reports whether a pod that Baton has labelled is no longer exclusive, by its own annotation or by a change to its workload.
// A group that is missing, only observes or has dropped the namespace changes nothing.
func hasLeft(m cache.GroupMember, pod *cache.Pod, desired workload.DesiredState) bool {
	if m.Loose() {
		return m.Settings.Leave && !pod.HasGroupLabel()
	}
	enforces := desired.AllowsNamespace(m.Object) && !desired.Verdict.Rules.Observe
	return pod.MemberOf != "" && !desired.MustStop(m.Object) && (enforces || pod.MemberOf != m.Group)
}

// lacksLabel reports whether a pod of an exclusive member should be given Baton's label for the member's group.
func lacksLabel(m cache.GroupMember, pod *cache.Pod, desired workload.DesiredState) bool {
	switch {
	case m.LostItsLabel() && pod.MemberOf == m.Group: // The pod must name the workload that can now take it out of the group.
		return pod.Origin != m.Origin()
	case pod.Labels[workload.LabelMember] == m.Group, m.Relabelled, m.Loose() && pod.MemberOf == "":
		return false
	case pod.MemberOf == "" || pod.MemberOf == m.Group:
		return true
	}
	// The pod's old group must go on reporting it, unless it has never run or may run on in the new group.
	return !pod.Terminating() && (pod.Gated || desired.Action(m.Object) == contract.Run)
}

// queueLabelWrite never blocks. A pass does not wait for these writes, as another webhook on pods may make each of them slow.
func (p *pass) queueLabelWrite(uid types.UID, do func(context.Context) error) {
	if !p.leads {
		return
	}
	p.RequeueAfter(loop.RetryDelay)
	if !p.labelled.Get(uid) && len(p.labelWrites) < cap(p.labelWrites) { // Only passes send, one at a time.
		p.labelled.Set(uid, true, time.Hour)
		p.labelWrites <- labelWrite{uid, do}
	}
}

// writeLabels is one of the workers that make the queued writes.
func (c *Controller) writeLabels(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case write := <-c.labelWrites:
			writeCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
			pause := time.Second
			if err := write.do(writeCtx); kube.IsRefused(err) {
				pause = labelRetry
				c.cfg.Log.Warn("the cluster refuses a change to Baton's labels; retrying", "error", err)
			}
			cancel()
			c.labelled.Set(write.uid, true, pause)
		}
	}
}
