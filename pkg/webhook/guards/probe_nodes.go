package guards

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/baton-k8s/baton/pkg/guard/wire"
)

const (
	// minNodeAge is how long a node must have been Ready to be probed, as its routes may come later.
	minNodeAge = time.Minute
	// A round probes at most maxProbes nodes. A node that has answered is due again after reprobeAfter.
	maxProbes    = 5
	reprobeAfter = time.Hour
	// A node is reported once so many probes in a row have had no answer.
	missesToReport = 2
)

// A probeResult is what one probe pod has shown.
type probeResult struct {
	answered bool
	// doubt says why the pod has shown nothing, or is empty.
	doubt string
}

// A probedNode is a node on which guarded pods may run, with what its probes have shown.
type probedNode struct {
	name    string
	uid     types.UID
	created time.Time
	// triedAt is when the last probe began, and doubt is that probe's.
	triedAt time.Time
	doubt   string
	// answered says that the last probe had an answer. misses counts the probes that ran and had none, since one did.
	answered bool
	misses   int
}

func (n *probedNode) record(began time.Time, result probeResult) {
	switch n.triedAt, n.answered, n.doubt = began, result.answered, result.doubt; {
	case result.answered:
		n.misses = 0
	case result.doubt == "":
		n.misses++
	}
}

// probedNodes is sorted with the oldest node first.
type probedNodes []*probedNode

// update returns the nodes that can be probed now. What was known of any other is forgotten.
func (nodes probedNodes) update(listed []corev1.Node, own string, tolerations []corev1.Toleration, now time.Time) (fresh probedNodes) {
	known := map[types.UID]*probedNode{}
	for _, n := range nodes {
		known[n.uid] = n
	}
	for i := range listed {
		if node := &listed[i]; node.Name != own && takesGuardedPods(node, tolerations, now) {
			fresh = append(fresh, cmp.Or(known[node.UID], &probedNode{name: node.Name, uid: node.UID, created: node.CreationTimestamp.Time}))
		}
	}
	slices.SortFunc(fresh, func(a, b *probedNode) int {
		return cmp.Or(a.created.Compare(b.created), strings.Compare(a.name, b.name))
	})
	return fresh
}

// takesGuardedPods reports whether a node is in service, and has no taint that keeps all guarded pods away.
func takesGuardedPods(node *corev1.Node, tolerations []corev1.Toleration, now time.Time) bool {
	ready := false
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionTrue {
			return false
		}
		ready = ready || c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && now.Sub(c.LastTransitionTime.Time) >= minNodeAge
	}
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, tolerations, repels, true)
	return ready && !repelled && !node.Spec.Unschedulable && node.DeletionTimestamp == nil && node.Labels[corev1.LabelOSStable] != string(corev1.Windows)
}

// due returns the nodes to probe in this round: those that had no answer, the oldest that had one, and then those that have waited longest.
// While all is well, only that oldest node is probed in each round, because an autoscaler may keep a node on which pods come and go.
func (nodes probedNodes) due(now time.Time) probedNodes {
	var missed, oldest, rest probedNodes
	for _, n := range nodes {
		switch {
		case n.misses > 0:
			missed = append(missed, n)
		case oldest == nil && n.answered:
			oldest = probedNodes{n}
		default:
			rest = append(rest, n)
		}
	}
	if missed == nil && oldest != nil {
		rest = slices.DeleteFunc(rest, func(n *probedNode) bool { return now.Sub(n.triedAt) < reprobeAfter })
	}
	slices.SortStableFunc(rest, func(a, b *probedNode) int { return a.triedAt.Compare(b.triedAt) })
	due := slices.Concat(missed, oldest, rest)
	return due[:min(len(due), maxProbes)]
}

// fewestMisses returns the lowest count among the nodes whose last probe was a miss, or 0.
func (nodes probedNodes) fewestMisses() (fewest int) {
	for _, n := range nodes {
		if n.misses > 0 && n.doubt == "" && (fewest == 0 || n.misses < fewest) {
			fewest = n.misses
		}
	}
	return fewest
}

// A probeStatus is what the probes have shown of the whole cluster. At most one of its fields is set.
type probeStatus struct {
	// fault names the nodes that get no answer, and the remedy.
	fault string
	// doubt says why nothing is known.
	doubt string
}

// status sums the probes up. own is the node of the replica that they asked.
func (nodes probedNodes) status(own string) probeStatus {
	var closed []string
	var doubt string
	for _, n := range nodes {
		if n.misses >= missesToReport {
			closed = append(closed, n.name)
		}
		doubt = cmp.Or(doubt, n.doubt)
	}
	if len(closed) == 0 {
		if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n *probedNode) bool { return n.answered }) {
			return probeStatus{}
		}
		return unknownStatus(cmp.Or(doubt, "the probes have yet to end"))
	}
	slices.Sort(closed)
	names := "node " + closed[0]
	if len(closed) > 1 {
		names = "nodes " + strings.Join(closed, ", ")
	}
	if len(closed) >= maxProbes && len(nodes) > len(closed) {
		names += " and perhaps others"
	}
	return probeStatus{fault: fmt.Sprintf("pods on %s get no answer from Baton on node %s at UDP port %[3]d, which guards need to let their pods run; "+
		"allow UDP port %[3]d between all of the cluster's nodes, in their security groups or firewall", names, own, wire.Port)}
}

func unknownStatus(cause string) probeStatus {
	return probeStatus{doubt: fmt.Sprintf("whether UDP port %d is open between the nodes is not known: %s", wire.Port, cause)}
}
