package controlplane

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/test/host"
)

// Annotations that say how a pod behaves. Without them it turns Ready at once,
// goes as soon as it is deleted and, if it is a Job's, succeeds at once.
const (
	// AnnotationReady, if "false", keeps a pod unready. It may be set and removed while the pod runs.
	AnnotationReady = "sandbox.baton.dev/ready"
	// AnnotationStopSeconds is how long a deleted pod takes to exit. Its grace period cuts that short.
	AnnotationStopSeconds = "sandbox.baton.dev/stop-seconds"
	// AnnotationRunSeconds is how long a Job's pod runs.
	AnnotationRunSeconds = "sandbox.baton.dev/run-seconds"
)

// labelDown marks a node that kwok ignores, with its pods.
const labelDown = "sandbox.baton.dev/down"

//go:embed stages.yaml
var stages []byte

// Nodes returns the nodes' names.
func (p *ControlPlane) Nodes() []string {
	names := make([]string, p.options.Nodes)
	for i := range names {
		names[i] = fmt.Sprint("node-", i)
	}
	return names
}

func (p *ControlPlane) addNodes(ctx context.Context) error {
	if p.options.Nodes == 0 {
		return nil
	}
	room := corev1.ResourceList{"cpu": resource.MustParse("1000"), "memory": resource.MustParse("4Ti"), "pods": resource.MustParse("10000")}
	for _, name := range p.Nodes() {
		err := p.Client.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
			Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
		})
		if err != nil {
			return err
		}
	}
	if err := p.SetNodesReady(ctx, true); err != nil {
		return err
	}
	return host.Wait(ctx, "the default ServiceAccount", func(ctx context.Context) error {
		return p.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "default"}, &corev1.ServiceAccount{})
	})
}

// awaitKubelets waits until a kwok that has just started knows the nodes. It skips
// any pod that it sees before the pod's node, so every pod is then shown to it again.
func (p *ControlPlane) awaitKubelets(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := p.Client.List(ctx, &nodes); err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if node.Labels[labelDown] != "" {
			continue
		}
		if err := p.Client.Status().Patch(ctx, &node, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Pending"}}`))); err != nil {
			return err
		}
		err := host.Wait(ctx, "kwok to register "+node.Name, func(ctx context.Context) error {
			if err := p.Client.Get(ctx, client.ObjectKeyFromObject(&node), &node); err != nil || node.Status.Phase == corev1.NodeRunning {
				return err
			}
			return errors.New("it has not")
		})
		if err != nil {
			return err
		}
	}
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods); err != nil {
		return err
	}
	touch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"message":"its node started at %s"}}`, time.Now().Format(time.RFC3339Nano)))
	for i := range pods.Items {
		if err := p.Client.Status().Patch(ctx, &pods.Items[i], touch); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// SetNodesReady calls SetNodeReady for every node.
func (p *ControlPlane) SetNodesReady(ctx context.Context, ready bool) error {
	for _, name := range p.Nodes() {
		if err := p.SetNodeReady(ctx, name, ready); err != nil {
			return err
		}
	}
	return nil
}

// SetNodeReady takes a node's kubelet away or brings it back, and waits until
// the scheduler can tell. While it is away the node and its pods are not Ready,
// and a deleted pod stays Terminating.
func (p *ControlPlane) SetNodeReady(ctx context.Context, name string, ready bool) error {
	label, status := `"true"`, corev1.ConditionFalse
	if ready {
		label, status = "null", corev1.ConditionTrue
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, labelDown, label)
	if err := p.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	if err := p.Client.Status().Patch(ctx, node, readyPatch(status)); err != nil {
		return err
	}
	err := host.Wait(ctx, "the taints of "+name, func(ctx context.Context) error {
		var now corev1.Node
		if err := p.Client.Get(ctx, client.ObjectKey{Name: name}, &now); err != nil {
			return err
		}
		for _, taint := range now.Spec.Taints {
			if taint.Key == corev1.TaintNodeNotReady && taint.Effect == corev1.TaintEffectNoSchedule {
				if ready {
					return errors.New("it is still tainted as not ready")
				}
				return nil
			}
		}
		if !ready {
			return errors.New("it is not yet tainted as not ready")
		}
		return nil
	})
	if err != nil || ready {
		return err
	}
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}); err != nil {
		return err
	}
	for i := range pods.Items {
		if err := p.Client.Status().Patch(ctx, &pods.Items[i], readyPatch(status)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func readyPatch(status corev1.ConditionStatus) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil,
		`{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`, status, time.Now().UTC().Format(time.RFC3339)))
}
