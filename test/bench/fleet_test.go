package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/sandbox"
)

const (
	// atOnce is how many requests a bare client keeps in flight.
	atOnce = 16
	// probePeriod is that of the manifests.
	probePeriod = 2 * time.Second
	// longWait bounds a wait for thousands of objects.
	longWait = 20 * time.Minute
)

// A fleet is two clusters and a witness, whose methods fail the benchmark
// instead of returning errors. Each group has a namespace of its own name.
type fleet struct {
	*sandbox.Sandbox
	b      *testing.B
	ctx    context.Context //nolint:containedctx // It is the benchmark's.
	eu, us *sandbox.Cluster
}

func newFleet(b *testing.B) fleet {
	b.Helper()
	s := sandbox.New(b, sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"witness"}, ProbePeriod: probePeriod})
	return fleet{s, b, b.Context(), s.Cluster("eu"), s.Cluster("us")}
}

// newFleetWithNoControllers has no controllers, which would take more of the CPU than what is measured.
func newFleetWithNoControllers(b *testing.B) fleet {
	b.Helper()
	s := newFleet(b)
	s.eu.StopControllers()
	s.us.StopControllers()
	return s
}

func (s fleet) must(err error) {
	s.b.Helper()
	if err != nil {
		s.b.Fatal(err)
	}
}

func (s fleet) other(c *sandbox.Cluster) *sandbox.Cluster {
	if c == s.eu {
		return s.us
	}
	return s.eu
}

// await waits until check returns nil. It asks seldom, so as to take little CPU.
func (s fleet) await(what string, check func() error) {
	s.b.Helper()
	var last error
	if wait.PollUntilContextTimeout(s.ctx, 500*time.Millisecond, longWait, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		s.b.Fatalf("waiting for %s: %v", what, last)
	}
}

// each calls do for 0 to n-1, from so many clients.
func (s fleet) each(n, clients int, do func(i int) error) {
	s.b.Helper()
	var all errgroup.Group
	all.SetLimit(clients)
	for i := range n {
		all.Go(func() error { return do(i) })
	}
	s.must(all.Wait())
}

// client has the API server's own encoding, and no rate limit.
func (s fleet) client(config *rest.Config) kubernetes.Interface {
	config = rest.CopyConfig(config)
	config.ContentType, config.WarningHandler = runtime.ContentTypeProtobuf, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	s.must(err)
	return client
}

// repeats is a quarter of n with -short, which is for trying a change.
func repeats(n int) int {
	if testing.Short() {
		return max(n/4, 2)
	}
	return n
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i)
	}
	return names
}

func namespaceYAML(name string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", name)
}

// addGroups returns once eu runs them. Each of spec is a field of their specs.
// Unless that has rehearse, they are not rehearsed, as a standby's first rehearsals would run into whatever is measured.
func (s fleet) addGroups(groups []string, spec ...string) {
	s.b.Helper()
	if !slices.Contains(spec, rehearse) {
		spec = append(slices.Clip(spec), "rehearse: false")
	}
	var text strings.Builder
	for _, name := range groups {
		fmt.Fprintf(&text, "%s---\n{apiVersion: baton.dev/v1alpha1, kind: FailoverGroup, metadata: {name: %s}, spec: {namespaces: [%[2]s], %s}}\n",
			namespaceYAML(name), name, strings.Join(spec, ", "))
	}
	s.must(s.ApplyYAML(s.ctx, text.String()))
	s.awaitActiveIn(s.eu, groups...)
}

// awaitActiveIn waits until c runs the groups and the other cluster stands by.
func (s fleet) awaitActiveIn(c *sandbox.Cluster, groups ...string) {
	s.b.Helper()
	s.awaitPhase(c, "Active", groups...)
	s.awaitPhase(s.other(c), "Standby", groups...)
}

func (s fleet) awaitPhase(c *sandbox.Cluster, phase string, groups ...string) {
	s.b.Helper()
	for _, name := range groups {
		s.awaitStatus(c, name, phase, func(status v1alpha1.FailoverGroupStatus) bool { return status.Phase == phase })
	}
}

// awaitKnown waits until c has heard of n workloads in each cluster, and sees both as fit.
func (s fleet) awaitKnown(c *sandbox.Cluster, group string, n int) {
	s.b.Helper()
	s.awaitStatus(c, group, "all workloads known", func(status v1alpha1.FailoverGroupStatus) bool {
		return len(status.Clusters) == 2 && !slices.ContainsFunc(status.Clusters, func(c v1alpha1.ClusterStatus) bool {
			return c.Report == nil || int(c.Report.Total) != n || len(c.Unfit) > 0
		})
	})
}

func (s fleet) awaitStatus(c *sandbox.Cluster, group, what string, check func(v1alpha1.FailoverGroupStatus) bool) {
	s.b.Helper()
	s.await(fmt.Sprintf("%s in %s: %s", group, c.Name, what), func() error {
		g, err := c.Group(s.ctx, group)
		if err == nil && !check(g.Status) {
			err = fmt.Errorf("its phase is %q, reason %q, blocked %q", g.Status.Phase, g.Status.Reason, g.Status.Blocked)
		}
		return err
	})
}

// application is a Deployment of one pod, as people write them: about 3 KB once stored.
func application(namespace string, i int, labels map[string]string) *appsv1.Deployment {
	name := fmt.Sprint("service-", i)
	own := map[string]string{"app.kubernetes.io/name": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: own},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: own},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name: "app", Image: "registry.example.com/shop/" + name + ":1.4.2",
					Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
					Env:   []corev1.EnvVar{{Name: "QUEUE", Value: name}, {Name: "LOG_LEVEL", Value: "info"}},
				}}},
			},
		},
	}
}

func groupLabels(group string) map[string]string {
	return map[string]string{workload.LabelGroup: group}
}

// deploy creates applications from to to-1 in a cluster, spread over the namespaces.
func (s fleet) deploy(c *sandbox.Cluster, namespaces []string, from, to int, labels func(namespace string) map[string]string) {
	s.b.Helper()
	api := s.client(c.Config).AppsV1()
	s.each(to-from, atOnce, func(i int) error {
		namespace := namespaces[(from+i)%len(namespaces)]
		_, err := api.Deployments(namespace).Create(s.ctx, application(namespace, from+i, labels(namespace)), metav1.CreateOptions{})
		return err
	})
}

// deployEverywhere puts applications from to to-1 in the groups, in both clusters.
func (s fleet) deployEverywhere(groups []string, from, to int) {
	s.b.Helper()
	s.deploy(s.eu, groups, from, to, groupLabels)
	s.deploy(s.us, groups, from, to, groupLabels)
}

// orderSwitch does not wait for the move.
func (s fleet) orderSwitch(group string, to *sandbox.Cluster) {
	s.b.Helper()
	s.must(to.ApplyYAML(s.ctx, fmt.Sprintf("{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: order-%d}, spec: {action: Switch, group: %s, cluster: %s}}",
		time.Now().UnixNano(), group, to.Name)))
}

// forbidOverlap fails the benchmark if the group has pods in both clusters at once before it ends.
func (s fleet) forbidOverlap(group string) {
	check := s.WatchOverlap(context.WithoutCancel(s.ctx), group, 1)
	s.b.Cleanup(func() {
		if err := check(); err != nil {
			s.b.Error(err)
		}
	})
}
