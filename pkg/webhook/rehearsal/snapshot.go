package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/guard/wire"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

// fromCache lets the API server answer a list from memory.
var fromCache = metav1.ListOptions{ResourceVersion: "0"}

// A snapshot reads each cluster-wide resource at most once, for all the rehearsals that start at about the same time.
// Informers would keep those resources in memory for the whole hour between rehearsals.
type snapshot struct {
	taken   time.Time
	nodes   func() (*corev1.NodeList, error)
	classes func() (*storagev1.StorageClassList, error)
	volumes func() (*corev1.PersistentVolumeList, error)
	// autoscaled reports whether nodes are added for pods that have none.
	autoscaled  func() (bool, error)
	guardServer func() (preflight.GuardServer, error)
	// requested returns the sum of what the pods on a node request.
	requested func(node string) (corev1.ResourceList, error)
}

func newSnapshot(ctx context.Context, cfg Config, now time.Time) *snapshot {
	client := cfg.Client
	var mu sync.Mutex // guards byNode
	byNode := map[string]func() (corev1.ResourceList, error){}
	return &snapshot{
		taken: now,
		nodes: once(ctx, func(ctx context.Context) (*corev1.NodeList, error) {
			return client.CoreV1().Nodes().List(ctx, fromCache)
		}),
		classes: once(ctx, func(ctx context.Context) (*storagev1.StorageClassList, error) {
			return client.StorageV1().StorageClasses().List(ctx, fromCache)
		}),
		volumes: once(ctx, func(ctx context.Context) (*corev1.PersistentVolumeList, error) {
			return client.CoreV1().PersistentVolumes().List(ctx, fromCache)
		}),
		autoscaled: once(ctx, func(ctx context.Context) (bool, error) { return hasNodeAutoscaler(ctx, client) }),
		guardServer: once(ctx, func(ctx context.Context) (preflight.GuardServer, error) {
			return readGuardServer(ctx, client, cfg.Replica)
		}),
		requested: func(node string) (corev1.ResourceList, error) {
			mu.Lock()
			if byNode[node] == nil {
				byNode[node] = once(ctx, func(ctx context.Context) (corev1.ResourceList, error) {
					pods, err := podsOn(ctx, client, node)
					return sumRequests(pods), err
				})
			}
			read := byNode[node]
			mu.Unlock()
			return read()
		},
	}
}

// podsOn returns those that have not finished.
func podsOn(ctx context.Context, client *kube.Client, node string) ([]corev1.Pod, error) {
	options := fromCache
	options.FieldSelector = "spec.nodeName=" + node + ",status.phase!=Succeeded,status.phase!=Failed"
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	return pods.Items, err
}

func once[T any](ctx context.Context, read func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		return read(ctx)
	})
}

// hasNodeAutoscaler looks for the status of Kubernetes' cluster autoscaler, and for Karpenter's resource.
func hasNodeAutoscaler(ctx context.Context, client *kube.Client) (bool, error) {
	options := fromCache
	options.FieldSelector = "metadata.name=cluster-autoscaler-status"
	statuses, err := client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, options)
	if err == nil && len(statuses.Items) == 0 {
		_, err = client.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).Get(ctx, "nodepools.karpenter.sh", metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return true, err
}

func readGuardServer(ctx context.Context, client *kube.Client, replica string) (preflight.GuardServer, error) {
	// Baton's role allows lists of these, and no get.
	pods, podErr := client.CoreV1().Pods(client.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + replica})
	namespaces, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + client.Namespace})
	if err := errors.Join(podErr, err); err != nil {
		return preflight.GuardServer{}, err
	}
	if len(pods.Items) == 0 || len(namespaces.Items) == 0 {
		return preflight.GuardServer{}, fmt.Errorf("pod %s is gone", replica)
	}
	ip, err := netip.ParseAddr(pods.Items[0].Status.PodIP)
	return preflight.GuardServer{NamespaceLabels: namespaces.Items[0].Labels, PodLabels: pods.Items[0].Labels, Address: netip.AddrPortFrom(ip, wire.Port)}, err
}
