package rehearsal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/wire"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

// maxMessageLength bounds a finding's message, in characters. It is gossiped, and may quote any admission webhook.
const maxMessageLength = 400

// A result is what one rehearsal has shown. Its Outcome is never empty.
type result struct {
	contract.Finding
	// guardWorked says that its pods had guards, which let them run.
	guardWorked bool
	// failedOn is the node on which a rehearsal pod failed, if one did.
	failedOn string
}

// A run is one rehearsal of one workload.
type run struct {
	*Controller
	snapshot *snapshot
	member   cache.GroupMember
	subject  subject
	// lastNode is where the last rehearsal failed. It is tried again, so that a finding does not come and go with the choice of node.
	lastNode string

	// inspect sets the rest. pod is the workload's, as Baton's webhook would get it, and nodes are those that it fits.
	sidecar inject.SidecarConfig
	pod     *corev1.Pod
	nodes   []*corev1.Node
	// guarded says that the rehearsal pod is to have guards.
	guarded bool
}

func (r *run) rehearse(ctx context.Context) result {
	res := result{Finding: r.inspect(ctx)}
	for _, node := range r.chooseNodes() {
		if res.Outcome == contract.Failed {
			break
		}
		f := r.tryPod(ctx, node)
		if res.Finding = preflight.Worst(res.Finding, f); f.Outcome == contract.Failed {
			res.failedOn = node
		}
	}
	if res.Outcome == "" {
		res.Outcome, res.guardWorked = contract.Passed, r.guarded
	}
	res.Message = fmt.Sprintf("%.*s", maxMessageLength, plain.Text(res.Message))
	return res
}

// inspect judges all that needs no pod.
func (r *run) inspect(ctx context.Context) contract.Finding {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	m := r.member
	template, set, err := r.readWorkload(ctx)
	if err != nil {
		return preflight.CannotRead("it", err)
	}
	if err := r.setPod(template, set); err != nil {
		return preflight.CannotRead("what its own program comes from", err)
	}
	admitted, err := r.cfg.Writer.CreatePod(ctx, r.pod, metav1.DryRunAll)
	if err == nil {
		preflight.Adopt(r.pod, admitted)
	}
	pod := r.pod.DeepCopy()
	quota.ApplyDefaults(&pod.Spec, r.sidecar.Limits)
	plan := inject.NewPlan(pod)
	if r.guarded = r.subject.guarded && plan.Obstacle == "" && !guard.OptsOut(pod.Annotations[workload.AnnotationGuard]); r.guarded {
		plan.Apply(pod, m.Group, r.sidecar)
		// A refusal does not show the user that a platform assigns. The guard would then be root, and be refused as no real one is.
		if !preflight.QuotaIsFull(err) {
			admitted, err = r.cfg.Writer.CreatePod(ctx, pod, metav1.DryRunAll)
		}
	}
	if err == nil {
		pod = admitted // It has the defaults, the priority and the sidecars that the real pods would.
	}
	podLabels := maps.Clone(template.Labels)
	if podLabels == nil {
		podLabels = map[string]string{}
	}
	maps.Copy(podLabels, pod.Labels)
	return preflight.Worst(preflight.DryRun(err, len(m.LivePods) > 0), r.checkRestore(ctx),
		r.checkClaims(ctx, preflight.ClaimsOf(template, set, m.Pods())), r.checkNodes(ctx, pod), r.checkNetwork(ctx, podLabels))
}

// setPod sets r.pod and r.sidecar.
func (r *run) setPod(template *corev1.PodTemplateSpec, set *appsv1.StatefulSet) (err error) {
	r.pod = preflight.PodOf(r.member.Ref.Namespace, template, set.Spec.VolumeClaimTemplates)
	r.pod.OwnerReferences = r.cfg.Owners()
	r.sidecar, err = r.cfg.Sidecar(r.member.Ref.Namespace)
	return err
}

// readWorkload returns the whole pod template, which the cache does not keep. set is zero unless the workload is a StatefulSet.
func (r *run) readWorkload(ctx context.Context) (_ *corev1.PodTemplateSpec, set *appsv1.StatefulSet, _ error) {
	m, set := r.member, &appsv1.StatefulSet{}
	data, err := r.cfg.Client.Workloads(m.Kind, m.Ref.Namespace).GetJSON(ctx, m.Ref.Name)
	if err == nil && m.Kind.Ordered {
		err = json.Unmarshal([]byte(data), set)
	}
	template := workload.DecodeTemplate(workload.TemplateJSON(m.Kind, data))
	if err == nil && template == nil {
		err = errors.New("it has no pod template")
	}
	return template, set, err
}

func (r *run) checkRestore(ctx context.Context) contract.Finding {
	if !r.member.Parked() {
		return contract.Finding{}
	}
	return preflight.RestoreDryRun(r.cfg.Writer.TryRestore(ctx, r.member.Object, r.member.Autoscaler))
}

func (r *run) checkClaims(ctx context.Context, wanted []preflight.Claim) contract.Finding {
	if len(wanted) == 0 {
		return contract.Finding{}
	}
	claims, claimsErr := r.cfg.Client.CoreV1().PersistentVolumeClaims(r.pod.Namespace).List(ctx, fromCache)
	classes, classesErr := r.snapshot.classes()
	volumes, err := r.snapshot.volumes()
	if err := errors.Join(claimsErr, classesErr, err); err != nil {
		return preflight.CannotRead("its claims", err)
	}
	return preflight.Storage{Claims: claims.Items, Classes: classes.Items, Volumes: volumes.Items}.Check(wanted)
}

// checkNodes turns a failure into a doubt where nodes may be added for a pod that has none.
func (r *run) checkNodes(ctx context.Context, pod *corev1.Pod) contract.Finding {
	nodes, err := r.snapshot.nodes()
	if err != nil {
		return preflight.CannotRead("the nodes", err)
	}
	var f contract.Finding
	r.nodes, f = preflight.FittingNodes(pod, nodes.Items)
	// A DaemonSet is content with any nodes, and its controller adds tolerations.
	everyNode := r.member.Kind.WantedPods != nil
	if f.Outcome == "" && !everyNode {
		f = preflight.Capacity(pod, int64(r.member.Pods())-int64(len(r.member.LivePods)), r.nodes, func(node string) ([]corev1.Pod, error) {
			return podsOn(ctx, r.cfg.Client, node)
		})
	}
	if f.Outcome == "" && !slices.ContainsFunc(r.nodes, isLinux) {
		return preflight.Doubt("PodRefused", "it runs on Windows, and Baton's program only on Linux")
	}
	if f.Outcome != contract.Failed {
		return f
	}
	switch autoscaled, err := r.snapshot.autoscaled(); {
	case everyNode:
		f.Outcome = contract.Unknown
	case err != nil || autoscaled || cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName:
		f = preflight.Doubt(f.Reason, "%s; a node autoscaler or its own scheduler may mend that", f.Message)
	}
	return f
}

func isLinux(node *corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] != string(corev1.Windows)
}

// checkNetwork goes by the real pods' labels. The rehearsal pod has others, and does without a guard if only it is blocked.
func (r *run) checkNetwork(ctx context.Context, podLabels map[string]string) contract.Finding {
	if !r.guarded || r.pod.Spec.HostNetwork {
		return contract.Finding{}
	}
	policies, err := r.cfg.Client.NetworkingV1().NetworkPolicies(r.pod.Namespace).List(ctx, fromCache)
	if err == nil && len(policies.Items) == 0 {
		return contract.Finding{}
	}
	server, serverErr := r.snapshot.guardServer()
	if err := errors.Join(err, serverErr); err != nil {
		r.guarded = false
		return preflight.CannotRead("its NetworkPolicies", err)
	}
	r.guarded = len(server.BlockedBy(policies.Items, inject.RehearsalLabels())) == 0
	if names := server.BlockedBy(policies.Items, podLabels); len(names) > 0 {
		return preflight.Failure(preflight.ReasonGuardHolding, "NetworkPolicy %s keeps its guard from reaching Baton; allow egress from pods labelled %s=true to namespace %s on UDP port %d",
			strings.Join(names, ", "), workload.LabelGuarded, r.cfg.Client.Namespace, wire.Port)
	}
	return contract.Finding{}
}

// chooseNodes returns one node of each architecture that the pods may land on. It picks at random, so that in time all are tried.
func (r *run) chooseNodes() []string {
	byArchitecture := map[string]string{}
	for _, i := range rand.Perm(len(r.nodes)) {
		node := r.nodes[i]
		if architecture := node.Labels[corev1.LabelArchStable]; isLinux(node) && (byArchitecture[architecture] == "" || node.Name == r.lastNode) {
			byArchitecture[architecture] = node.Name
		}
	}
	return slices.Sorted(maps.Values(byArchitecture))
}
