package inject

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/guard"
)

const (
	// program is in Baton's image.
	program   = "/guard"
	groupFlag = "--group="
	keyFlag   = "--key="
	// InstallerName is that of the init container that copies the program, and of the volume that holds the copy.
	InstallerName = guardName + "-install"
)

// sidecar returns a guard's container. own names both it and its volume.
func (g plannedGuard) sidecar(own string, spec *corev1.PodSpec, group string, config SidecarConfig) corev1.Container {
	c := corev1.Container{
		Name: own, Image: config.Image, ImagePullPolicy: config.PullPolicy, RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		Resources:                resources(spec, config.Limits),
		SecurityContext:          g.securityContext(),
		VolumeMounts:             []corev1.VolumeMount{{Name: own, MountPath: guard.VolumePath}, {Name: optOutVolume, MountPath: guard.PodPath, ReadOnly: true}},
	}
	program := program
	if g.image != "" {
		// The image's own working directory may be on a volume that only the application mounts.
		program, c.Image, c.ImagePullPolicy, c.WorkingDir = guard.InstalledProgram, g.image, g.containersIn(spec)[0].ImagePullPolicy, "/"
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: InstallerName, MountPath: guard.BinPath, ReadOnly: true})
	}
	grace := ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	c.Command = []string{program}
	c.Args = []string{groupFlag + group, "--address=" + config.Address, keyFlag + config.Key, fmt.Sprintf("--grace=%ds", grace)}
	c.StartupProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{program, guard.ProbeCommand}}},
		PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: math.MaxInt32,
	}
	c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{program, guard.PreStopCommand}}}}
	return c
}

// installer returns the init container that copies the program out of Baton's image.
// It runs before the guards, so its requests add nothing to the pod's.
func installer(spec *corev1.PodSpec, config SidecarConfig) corev1.Container {
	return corev1.Container{
		Name: InstallerName, Image: config.Image, ImagePullPolicy: config.PullPolicy, Command: []string{program, guard.InstallCommand},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		Resources:                resources(spec, config.Limits),
		SecurityContext:          restrictedContext(nil),
		VolumeMounts:             []corev1.VolumeMount{{Name: InstallerName, MountPath: guard.BinPath}},
	}
}

func (id identity) securityContext() *corev1.SecurityContext {
	switch {
	case id.privileged:
		return &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsNonRoot: new(false), Privileged: new(true), ReadOnlyRootFilesystem: new(true)}
	case id.image != "":
		return restrictedContext(nil)
	}
	security := restrictedContext(&id.user)
	if id.user == 0 {
		security.Capabilities.Add = []corev1.Capability{"KILL"}
	}
	return security
}

// restrictedContext has no privilege at all. A nil user is the image's, which must not be root.
func restrictedContext(user *int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: user, RunAsNonRoot: new(user == nil || *user != 0), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
