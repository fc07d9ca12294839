package rehearsal

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

const (
	// No pull begins while there are maxPods rehearsal pods.
	maxPods = 32
	// verdictInterval is how often a pull's pod is checked against the verdict. Passes pause for too long to end it before the real pods come.
	verdictInterval = 10 * time.Millisecond
)

// A pull brings one workload's images to the nodes that its pods will probably get, ahead of a takeover.
// Its pods are rehearsal pods with no guard. Nothing waits for them, and their results are not reported.
type pull struct {
	began time.Time
	// ctx ends with the pull.
	ctx    context.Context
	cancel context.CancelFunc
	// waiting has the pods that have yet to be created, each bound to its node.
	waiting []*corev1.Pod
}

// A nodeImage is an image on a node.
type nodeImage struct{ node, image string }

// startPulls begins a pull for each workload of the groups that expect a takeover, and ends the other pulls. The caller must hold mu.
func (c *Controller) startPulls(ctx context.Context, timer *loop.Timer, standbys []cache.Group) {
	var pulling []*record
	// The groups may take over together, so a namespace's quotas must have room for all of them.
	demands := map[string][]quota.Demand{}
	for _, g := range standbys {
		for _, m := range g.Members {
			switch r := c.records[m.UID]; {
			case r == nil:
			case g.Desired.Verdict.Pull:
				pulling = append(pulling, r)
			default:
				r.endPull()
			}
		}
		if !g.Desired.Verdict.Pull {
			continue
		}
		for _, m := range c.cfg.Cache.Members(g.Name, true) { // Those that are not rehearsed need their quota too.
			if m.Template != nil && c.startsPods(m, g.Desired) {
				demands[m.Ref.Namespace] = append(demands[m.Ref.Namespace], demandOf(m, g))
			}
		}
	}
	if len(pulling) == 0 {
		clear(c.pulledAt)
	}
	// full has the namespaces whose quotas have refused a pod in this pass. Each test sums all of a namespace's workloads, so it is not repeated.
	full := sets.New[string]()
	for _, r := range pulling {
		if r.pull == nil {
			r.pull = &pull{began: timer.Now}
			r.pull.ctx, r.pull.cancel = context.WithCancel(ctx)
			go c.plan(r.pull, &run{Controller: c, snapshot: c.snapshotAt(ctx, timer.Now, time.Time{}), member: r.member})
		}
		r.pull.waiting = slices.DeleteFunc(r.pull.waiting, func(pod *corev1.Pod) bool {
			if c.pulledSince(r.pull.began, pod) {
				return true
			}
			if full.Has(pod.Namespace) || !c.mayPullOn(pod.Spec.NodeName) {
				return false
			}
			if !c.fitsQuotas(pod, demands[pod.Namespace]) {
				full.Insert(pod.Namespace)
				return false
			}
			c.pods[pod.Name] = pod
			go c.pullWith(r.pull.ctx, r.member.Group, pod)
			return true
		})
	}
}

func (r *record) endPull() {
	if r.pull != nil {
		r.pull.cancel()
		r.pull = nil
	}
}

// pulledSince reports whether other pods have brought all of a pod's images to its node since a time. The caller must hold mu.
func (c *Controller) pulledSince(since time.Time, pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return c.pulledAt[nodeImage{pod.Spec.NodeName, container.Image}].Before(since)
	})
}

// mayPullOn reports whether a node may get a pull's pod now. The caller must hold mu.
// A kubelet pulls one image at a time, so a real pod's pull would wait behind every one that is queued on its node.
func (c *Controller) mayPullOn(node string) bool {
	for _, other := range c.pods {
		if other.Spec.NodeName == node {
			return false
		}
	}
	return len(c.pods) < maxPods
}

// fitsQuotas reports whether a pull's pod fits its namespace beside what a takeover demands. The caller must hold mu.
func (c *Controller) fitsQuotas(pod *corev1.Pod, takeover []quota.Demand) bool {
	beside := []*corev1.Pod{pod}
	for _, other := range c.pods {
		if other.Namespace == pod.Namespace {
			beside = append(beside, other)
		}
	}
	quotas := c.cfg.Cache.Quotas(pod.Namespace)
	if len(quotas) == 0 {
		return true
	}
	demands := slices.Clip(takeover)
	for _, p := range beside {
		demands = append(demands, quota.Demand{Template: quota.ReadTemplate(&corev1.PodTemplateSpec{Spec: p.Spec}).WithoutGuards(), Wanted: 1})
	}
	return len(quota.Shortfalls(quotas, c.cfg.Cache.Limits(pod.Namespace), demands)) == 0
}

// plan gives a pull its pods, and tries again for as long as the API server does not answer.
func (c *Controller) plan(p *pull, r *run) {
	_ = wait.PollUntilContextCancel(p.ctx, loop.RetryDelay, true, func(ctx context.Context) (bool, error) { // It fails only when the pull has ended.
		c.planning <- struct{}{}
		pods, err := r.pullPods(ctx)
		<-c.planning
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			r.snapshot = c.snapshotAt(context.WithoutCancel(ctx), time.Now(), time.Time{})
		}
		p.waiting = pods
		c.Trigger()
		return err == nil, nil
	})
}

// pullPods returns a pod for each likely node that lacks one of the workload's images, or the guard's.
func (r *run) pullPods(ctx context.Context) (pods []*corev1.Pod, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	template, set, err := r.readWorkload(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.setPod(template, set); err != nil {
		return nil, err
	}
	all, err := r.snapshot.nodes()
	if err != nil {
		return nil, err
	}
	// This spares the API server a dry run for each workload whose images are everywhere.
	if !slices.ContainsFunc(all.Items, func(node corev1.Node) bool { return lacksImage(&node, r.pod, r.sidecar.Image) }) {
		return nil, nil
	}
	admitted, err := r.cfg.Writer.CreatePod(ctx, r.pod, metav1.DryRunAll)
	if kube.IsRefused(err) { // The real pods would be refused too, which the rehearsal reports.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	preflight.Adopt(r.pod, admitted)
	fitting, _ := preflight.FittingNodes(admitted, all.Items)
	nodes, err := likelyNodes(fitting, int(r.member.Pods()), []corev1.Pod{*admitted, *r.newPod("")}, r.snapshot.requested)
	for _, node := range nodes {
		if lacksImage(node, admitted, r.sidecar.Image) {
			pods = append(pods, r.newPod(node.Name))
		}
	}
	return pods, err
}

// pullWith runs one of a pull's pods, which must be in c.pods.
func (c *Controller) pullWith(ctx context.Context, group string, pod *corev1.Pod) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go wait.Until(func() {
		if !c.cfg.Verdicts.Desired(group).Verdict.Pull {
			cancel()
		}
	}, verdictInterval, ctx.Done())
	c.runPod(ctx, pod)
}

// lacksImage goes by the node's status, which lists only its largest images, and those up to 40 s late.
// A tag that is always pulled counts as lacking, as it may have been pushed again.
func lacksImage(node *corev1.Node, pod *corev1.Pod, guardImage string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers, []corev1.Container{{Image: guardImage}}), func(c corev1.Container) bool {
		mayHaveMoved := c.ImagePullPolicy == corev1.PullAlways && !strings.Contains(c.Image, "@")
		return mayHaveMoved || !slices.ContainsFunc(node.Status.Images, func(image corev1.ContainerImage) bool {
			return slices.ContainsFunc(image.Names, func(name string) bool { return shortName(name) == shortName(c.Image) })
		})
	})
}

// shortName leaves out the parts of an image's name that a runtime adds by default, and a tag that a digest overrules.
func shortName(image string) string {
	name, digest, pinned := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(image, "docker.io/"), "library/"), "@")
	if !pinned {
		return strings.TrimSuffix(name, ":latest")
	}
	if tag := strings.LastIndex(name, ":"); tag > strings.LastIndex(name, "/") {
		name = name[:tag]
	}
	return name + "@" + digest
}
