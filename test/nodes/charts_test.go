//go:build nodes

package nodes_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/nodes"
)

// chartGrace is the termination grace of chartApps.
const chartGrace = 6 * time.Second

// chartApps returns apps with the security settings that public Helm charts use. Each ignores SIGTERM, and each image holds only static programs.
func chartApps(g *v1alpha1.FailoverGroup) []app {
	newApp := func(namespace, name string) app {
		a := app{nodes.Deployment(namespace, g.Name, nodes.Template(g.Name+"-"+name, "-ignore-sigterm")), g}
		a.pod().TerminationGracePeriodSeconds = new(int64(chartGrace.Seconds()))
		a.pod().Containers[0].SecurityContext.ReadOnlyRootFilesystem = new(true)
		return a
	}
	seLinux := newApp(restricted, "empty-selinux")
	seLinux.pod().Containers[0].SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{}

	// The first two images have the same user, so each of their guards could signal both containers.
	images := withUserOfImage(newApp(restricted, "images"))
	images.addContainer("same-user", nodes.StopSignalImage)
	images.addContainer("tini", nodes.TiniImage)

	// A kubelet without AppArmor admits no other profile than this.
	profiles := newApp(plain, "profiles")
	profiles.addContainer("unconfined", nodes.LedgerImage).SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}

	privileged := newApp(plain, "privileged")
	privileged.pod().Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	return []app{seLinux, images, profiles, privileged}
}

// admitsAppArmor asks only the API server, as a kubelet without AppArmor runs no pod that names the default profile.
func (s *scenario) admitsAppArmor(active *nodes.Cluster, g *v1alpha1.FailoverGroup) {
	for way, state := range map[string]func(*corev1.Pod){
		"field": func(pod *corev1.Pod) {
			pod.Spec.Containers[0].SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
		},
		"annotation": func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"container.apparmor.security.beta.kubernetes.io/app": "runtime/default"}
		},
	} {
		pod := &corev1.Pod{Spec: nodes.Template(way).Spec}
		pod.Namespace, pod.Name, pod.Labels = restricted, way, map[string]string{nodes.GroupLabel: g.Name}
		state(pod)
		s.must(active.Client.Create(s.Context(), pod, client.DryRunAll))
		guards := pod.Spec.InitContainers
		if len(guards) != 1 || !equality.Semantic.DeepEqual(guards[0].SecurityContext.AppArmorProfile, &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}) {
			s.Errorf("With the %s, the init containers are %+v", way, guards)
		}
	}
}

// withUserOfImage leaves an app with runAsNonRoot and no runAsUser.
func withUserOfImage(a app) app {
	a.pod().SecurityContext.RunAsUser = nil
	return a
}

// addContainer adds a container that ignores SIGTERM, and writes to the ledger under a name of its own.
func (a app) addContainer(name, image string) *corev1.Container {
	c := a.pod().Containers[0].DeepCopy()
	c.Name, c.Image, c.Args = name, image, nodes.Args(a.Name+"-"+name, "-ignore-sigterm")
	a.pod().Containers = append(a.pod().Containers, *c)
	return &a.pod().Containers[len(a.pod().Containers)-1]
}

// A writer is the name under which one container writes to the ledger.
type writer string

func (w writer) GetName() string { return string(w) }

// writers returns a writer for each container of the apps.
func writers(apps ...app) []writer {
	var all []writer
	for _, a := range apps {
		all = append(all, writer(a.Name))
		for _, c := range a.pod().Containers[1:] {
			all = append(all, writer(a.Name+"-"+c.Name))
		}
	}
	return all
}

// requireStoppedByGuards requires that each container of chartApps got one SIGTERM, and then most of its grace.
func (s *scenario) requireStoppedByGuards(c *nodes.Cluster, apps ...app) {
	s.Helper()
	for _, w := range writers(apps...) {
		runs := s.Ledger.Runs(w.GetName()).In(c.Name)
		if len(runs) != 1 || len(runs[0].SIGTERMs) != 1 {
			s.Errorf("%s should run once and get one SIGTERM:%s", w, runs)
		} else if had := between(runs[0].SIGTERMs[0], runs[0].Last.At); had <= chartGrace/2 {
			s.Errorf("%s was killed %v after SIGTERM, and its grace is %v", w, had, chartGrace)
		} else {
			s.Logf("%s was killed %v after SIGTERM", w, had)
		}
	}
}
