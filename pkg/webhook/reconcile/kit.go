package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const guardService = "baton-guard"

// supplies follows what guards are made from: this replica's own image, and the guards' Service.
type supplies struct {
	s       *Sweeper
	pod     atomic.Pointer[corev1.Pod]
	service atomic.Pointer[corev1.Service]
}

func (u *supplies) watch(ctx context.Context) []*feed {
	s, core := u.s, u.s.typed.CoreV1()
	return []*feed{
		follow(ctx, s, "pods", core.Pods(s.cfg.Namespace), sink[*corev1.Pod, *corev1.Pod]{
			fields: named(s.cfg.Replica), strip: whole[*corev1.Pod],
			set: func(p *corev1.Pod) { u.pod.Store(p); s.warden.alarm.ring() }, remove: func(*corev1.Pod) {},
		}),
		follow(ctx, s, "services", core.Services(s.cfg.Namespace), sink[*corev1.Service, *corev1.Service]{
			fields: named(guardService), strip: whole[*corev1.Service],
			set:    func(service *corev1.Service) { u.service.Store(service); s.warden.alarm.ring() },
			remove: func(*corev1.Service) { u.service.Store(nil); s.warden.alarm.ring() },
		}),
	}
}

// GuardKit returns what to make the guard of a pod in a namespace from.
func (s *Sweeper) GuardKit(namespace string) (inject.SidecarConfig, error) {
	kit, err := s.supplies.kit()
	kit.Limits = s.quotas.Limits(namespace)
	return kit, err
}

func (u *supplies) kit() (inject.SidecarConfig, error) {
	pod, service := u.pod.Load(), u.service.Load()
	if service == nil || net.ParseIP(service.Spec.ClusterIP) == nil || len(service.Spec.Ports) == 0 {
		return inject.SidecarConfig{}, errors.New("the Service " + guardService + " is missing or has no cluster IP; apply Baton's manifests again")
	}
	i := -1
	if pod != nil {
		i = slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "webhook" })
	}
	if i < 0 {
		return inject.SidecarConfig{}, fmt.Errorf("the guard's image is that of container webhook in pod %s, and there is none", u.s.cfg.Replica)
	}
	kit := inject.SidecarConfig{
		Image: pod.Spec.Containers[i].Image, PullPolicy: pod.Spec.Containers[i].ImagePullPolicy, PullSecrets: pod.Spec.ImagePullSecrets,
		Address: net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port))), Key: u.s.cfg.Verdicts.Replica().GuardKey,
	}
	if kit.PullPolicy == corev1.PullAlways { // A guard must be able to restart while the registry is away.
		kit.PullPolicy = corev1.PullIfNotPresent
	}
	return kit, nil
}
