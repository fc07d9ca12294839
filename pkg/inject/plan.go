package inject

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/guard"
)

// Form is how a guard gets the right to signal. A namespace may admit one and refuse the other.
type Form string

// The forms.
const (
	// AsUser runs as the containers' own user, with no capability.
	AsUser Form = "user"
	// AsRoot has only CAP_KILL. It is for pods that may run as root themselves.
	AsRoot Form = "root"
)

var (
	initSystem = regexp.MustCompile(`^(/init|(/usr)?/sbin/init|(\S*/)?(systemd|s6-svscan|runit|openrc-init))$`)
	namesPID1  = regexp.MustCompile(`/proc/1/|\bkill( +-s +\w+| +-[\w-]+)* +1\b`)
)

// A Plan says how to guard a pod.
type Plan struct {
	// Obstacle says why the pod cannot be guarded, and the remedy if there is one.
	Obstacle string
	Form     Form
	// users has one for each guard.
	users []int64
}

// NewPlan looks at a pod that has no guard.
func NewPlan(pod *corev1.Pod) Plan {
	spec := &pod.Spec
	if why := obstacle(spec, pod.Annotations); why != "" {
		return Plan{Obstacle: why}
	}
	p := Plan{Form: AsUser}
	for _, c := range containers(spec) {
		switch user, nonRoot := userOf(spec, c); {
		case user == nil && !nonRoot, user != nil && *user == 0:
			return Plan{Form: AsRoot, users: []int64{0}}
		case user == nil:
			p.Obstacle = "container " + c.Name + " must not run as root and does not name its user; set runAsUser"
		case !slices.Contains(p.users, *user):
			p.users = append(p.users, *user)
		}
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

func userOf(spec *corev1.PodSpec, c *corev1.Container) (user *int64, nonRoot bool) {
	pod, own := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	return cmp.Or(own.RunAsUser, pod.RunAsUser), ptr.Deref(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot), false)
}

func obstacle(spec *corev1.PodSpec, annotations map[string]string) string {
	switch {
	case spec.OS != nil && spec.OS.Name != corev1.Linux, spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return "the guard runs only on Linux"
	case spec.HostPID:
		return "it sets hostPID"
	case !ptr.Deref(spec.ShareProcessNamespace, true):
		return "it sets shareProcessNamespace to false"
	case slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, name) }):
		return "it has a volume whose name begins with " + name
	}
	for i, c := range containers(spec) {
		lasting := i < len(spec.Containers) || c.RestartPolicy != nil
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		profile := annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+c.Name]
		// The API server copies a pod's own profile, which the guard shares, into these annotations.
		shared := spec.SecurityContext != nil && spec.SecurityContext.AppArmorProfile != nil || profile == corev1.DeprecatedAppArmorBetaProfileRuntimeDefault
		switch {
		case strings.HasPrefix(c.Name, name):
			return "it has a container whose name begins with " + name
		case slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.MountPath, guard.FactsPath) }):
			return "container " + c.Name + " mounts a volume at " + guard.FactsPath
		case needsPID1(c):
			return "container " + c.Name + " expects to be PID 1"
		case lasting && (ptr.Deref(own.Privileged, false) || own.AppArmorProfile != nil || own.SELinuxOptions != nil || profile != "" && !shared):
			return "container " + c.Name + " is privileged or has its own AppArmor or SELinux profile, so signals may not reach it"
		}
	}
	return ""
}

func needsPID1(c *corev1.Container) bool {
	commands := [][]string{slices.Concat(c.Command, c.Args)}
	if len(commands[0]) > 0 && initSystem.MatchString(commands[0][0]) {
		return true
	}
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if probe != nil && probe.Exec != nil {
			commands = append(commands, probe.Exec.Command)
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil && hook.Exec != nil {
				commands = append(commands, hook.Exec.Command)
			}
		}
	}
	return slices.ContainsFunc(commands, func(words []string) bool { return namesPID1.MatchString(strings.Join(words, " ")) })
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
