package guards

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// guardService is the Service through which guards reach gossip.
const guardService = "baton-guard"

// watchSidecarSources watches what guards are built from: this replica's own pod, for its image, and the guards' Service.
func (c *Controller) watchSidecarSources() {
	client := c.cfg.Client
	kube.WatchOne(client, "pods", client.CoreV1().Pods(client.Namespace), c.cfg.Replica, kube.Strip[*corev1.Pod], func(pod *corev1.Pod) {
		if pod != nil { // The process may outlive its pod's object, and still admits pods meanwhile.
			c.ownPod.Store(pod)
			c.Trigger()
		}
	})
	c.service = kube.WatchOne(client, "services", client.CoreV1().Services(client.Namespace), guardService, kube.Strip[*corev1.Service],
		func(*corev1.Service) { c.Trigger() })
}

// SidecarConfig returns what to build the guard of a pod in a namespace from.
func (c *Controller) SidecarConfig(namespace string) (inject.SidecarConfig, error) {
	config, err := c.baseSidecarConfig()
	config.Limits = c.cfg.Cache.Limits(namespace)
	return config, err
}

// baseSidecarConfig returns the part that is the same in every namespace.
func (c *Controller) baseSidecarConfig() (inject.SidecarConfig, error) {
	pod, service := c.ownPod.Load(), c.service.Load()
	if service == nil || net.ParseIP(service.Spec.ClusterIP) == nil || len(service.Spec.Ports) == 0 {
		return inject.SidecarConfig{}, errors.New("the Service " + guardService + " is missing or has no cluster IP; apply Baton's manifests again")
	}
	i := -1
	if pod != nil {
		i = slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "webhook" })
	}
	if i < 0 {
		return inject.SidecarConfig{}, fmt.Errorf("the guard's image is that of container webhook in pod %s, and there is none", c.cfg.Replica)
	}
	config := inject.SidecarConfig{
		Image: pod.Spec.Containers[i].Image, PullPolicy: pod.Spec.Containers[i].ImagePullPolicy, PullSecrets: pod.Spec.ImagePullSecrets,
		Address: net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port))), Key: c.cfg.GuardKey(),
	}
	if config.PullPolicy == corev1.PullAlways { // A guard must be able to restart while the registry is down.
		config.PullPolicy = corev1.PullIfNotPresent
	}
	return config, nil
}
