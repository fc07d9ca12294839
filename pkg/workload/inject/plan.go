package inject

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Form is how a guard gets the right to signal. A namespace may admit one and refuse the other.
type Form string

// The forms.
const (
	// AsUser runs as the containers' own user, whether the pod or the image names it, with no capability.
	AsUser Form = "user"
	// AsRoot is for pods that may run as root themselves. It has only CAP_KILL, unless a container is privileged.
	AsRoot Form = "root"
)

// A Plan says how to guard a pod.
type Plan struct {
	// Obstacle says why the pod cannot be guarded.
	Obstacle string
	Form     Form
	guards   []plannedGuard
}

// A plannedGuard stops the containers that share an identity.
type plannedGuard struct {
	identity
	// containers are their names.
	containers []string
}

// containersIn returns the guard's containers in a pod.
func (g plannedGuard) containersIn(spec *corev1.PodSpec) []*corev1.Container {
	return slices.DeleteFunc(containers(spec), func(c *corev1.Container) bool { return !slices.Contains(g.containers, c.Name) })
}

// NewPlan looks at a pod, or a pod template, that has no guard.
func NewPlan(pod *corev1.Pod) Plan {
	if why := obstacle(pod); why != "" {
		return Plan{Obstacle: why}
	}
	p := Plan{Form: AsUser}
	if mayRunAsRoot(&pod.Spec) {
		p.Form = AsRoot
	}
	for _, c := range containers(&pod.Spec) {
		id := identityFor(pod, c, p.Form)
		i := slices.IndexFunc(p.guards, func(g plannedGuard) bool { return g.identity == id })
		if i < 0 {
			i, p.guards = len(p.guards), append(p.guards, plannedGuard{identity: id})
		}
		p.guards[i].containers = append(p.guards[i].containers, c.Name)
	}
	return p
}

func containers(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
