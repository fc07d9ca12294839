package inject

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/guard"
)

var (
	// initSystem matches programs that work only as PID 1. tini and dumb-init work anywhere.
	initSystem = regexp.MustCompile(`^((/usr)?/sbin/init|(\S*/)?(systemd|runit|openrc-init))$`)
	// namesPID1 matches commands that would reach the pause process instead of the application.
	namesPID1 = regexp.MustCompile(`/proc/1/(fd|environ|cmdline|comm|exe|cwd|root|stat)|\bkill( +-s +\w+| +-[\w-]+)* +1\b`)
)

// unconfinedTypes are the SELinux types that may signal a process of any level.
var unconfinedTypes = []string{"spc_t", "super_t", "control_t"}

// obstacle says why a pod cannot be guarded, or is empty. Such a pod is refused,
// so a cause that is only possible does not belong here.
func obstacle(pod *corev1.Pod) string {
	spec := &pod.Spec
	switch {
	case spec.OS != nil && spec.OS.Name != corev1.Linux, spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return "it runs on Windows, and the guard runs only on Linux"
	case spec.HostPID:
		return "it sets hostPID"
	case !ptr.Deref(spec.ShareProcessNamespace, true):
		return "it sets shareProcessNamespace to false"
	case slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, guardName) }):
		return "it has a volume whose name begins with " + guardName
	}
	for _, c := range containers(spec) {
		switch {
		case strings.HasPrefix(c.Name, guardName):
			return "it has a container whose name begins with " + guardName
		case slices.ContainsFunc(c.VolumeMounts, coversFacts):
			return "container " + c.Name + " mounts a volume at " + guard.FactsPath
		case needsPID1(c):
			return "container " + c.Name + " expects to be PID 1"
		}
	}
	return seLinuxObstacle(spec)
}

func coversFacts(m corev1.VolumeMount) bool {
	return strings.HasPrefix(path.Join("/", m.MountPath)+"/", guard.FactsPath+"/")
}

func seLinuxObstacle(spec *corev1.PodSpec) string {
	if hasPrivileged(spec) {
		return ""
	}
	all := containers(spec)
	for _, c := range all {
		switch options := seLinuxOf(spec, c); {
		case options != (corev1.SELinuxOptions{}) && options.Level == "" && !slices.Contains(unconfinedTypes, options.Type):
			// containerd picks a new level for each such container, so no guard could have the same one.
			return "the seLinuxOptions of container " + c.Name + " name no level"
		case options.Level != seLinuxOf(spec, all[0]).Level:
			// The guards share volumes, and a volume has one level.
			return "containers " + all[0].Name + " and " + c.Name + " have different SELinux levels"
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
