package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/test/sandbox"
)

const (
	mebibyte = 1 << 20
	restTime = time.Minute
)

// BenchmarkFootprint takes the memory, CPU and writes of the replica that uses most, and the cost of rehearsals.
func BenchmarkFootprint(b *testing.B) {
	const unmanaged = 20 * thousand
	s := newFleet(b)
	groups := numbered("team", 100)
	time.Sleep(restTime / 6)
	record(b, figure{What: "Memory, no groups", Unit: "MiB", Value: s.memory(resident)})
	record(b, figure{What: "Memory, no groups, without the programs' files", Unit: "MiB", Value: s.memory(anonymous)})
	s.addGroups(groups)
	s.deployEverywhere(groups, 0, thousand)
	s.awaitAllKnown(groups, thousand)

	s.measureRehearsals(groups) // It ends with a rest, in which the last status and events are written.

	cpu, before := s.usage(s.cpuSeconds), s.writes()
	if before.other < thousand {
		b.Fatalf("the API servers count only %g writes so far", before.other)
	}
	time.Sleep(restTime)
	for i, now := range s.usage(s.cpuSeconds) {
		cpu[i] = now - cpu[i]
	}
	record(b, atMost("At rest, 1,000 workloads in 100 groups: CPU", "% of a core", 100*slices.Max(cpu)/restTime.Seconds(), 2))
	after := s.writes()
	record(b, atMost("At rest: writes other than Leases and probe pods", "writes", after.other-before.other, 0))
	// Each of two clusters makes at most two probe pods meanwhile. Each is created, gets up to three statuses, and is deleted.
	record(b, atMost("At rest: writes to probe pods", "writes", after.pods-before.pods, 2*2*5))
	small := s.memory(resident)
	record(b, atMost("Memory, 1,000 workloads", "MiB", small, 96))
	record(b, figure{What: "Memory, 1,000 workloads, without the programs' files", Unit: "MiB", Value: s.memory(anonymous)})
	if *many == 0 {
		return
	}

	// Real controllers would take a quarter of an hour over the rest.
	s.eu.StopControllers()
	s.us.StopControllers()
	s.must(s.eu.ApplyYAML(s.ctx, namespaceYAML("others")+"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: others}}"))
	unlabelled := func(string) map[string]string { return nil }
	s.rollOut([]string{"others"}, 0, unmanaged/4, 2, unlabelled)
	time.Sleep(restTime / 2)
	record(b, within("Memory, 20,000 unmanaged objects added elsewhere", "MiB", s.memory(resident), small, 1.1))
	s.rollOut(groups, *many, *many+unmanaged/4, 2, unlabelled)
	time.Sleep(restTime / 2)
	record(b, within("Memory, 20,000 more in the groups' namespaces", "MiB", s.memory(resident), small, 1.1))

	s.rollOut(groups, thousand, *many, 1, groupLabels)
	s.deploy(s.us, groups, thousand, *many, groupLabels)
	s.awaitAllKnown(groups, *many)
	time.Sleep(restTime / 2)
	record(b, atMost(fmt.Sprintf("Memory, %s workloads and those 40,000", count(*many)), "MiB", s.memory(resident), 256))
	record(b, figure{What: "Memory, each process's peak through all that", Unit: "MiB", Value: s.memory(peak)})
}

func (s fleet) awaitAllKnown(groups []string, workloads int) {
	s.b.Helper()
	for _, group := range groups {
		s.awaitKnown(s.us, group, workloads/len(groups))
	}
	s.awaitActiveIn(s.eu, groups...)
}

func (s fleet) replicas() []*sandbox.Replica { return slices.Concat(s.eu.Replicas(), s.us.Replicas()) }

// usage has, for each replica, the sum of a measure over its two processes.
func (s fleet) usage(measure func(*sandbox.Process) float64) (sums []float64) {
	for _, r := range s.replicas() {
		sums = append(sums, measure(r.Gossip)+measure(r.Webhook))
	}
	return sums
}

// proc reads from the kernel, as a scrape of the metrics would itself take CPU and memory.
func (s fleet) proc(p *sandbox.Process) procfs.Proc {
	proc, err := procfs.NewProc(p.PID())
	s.must(err)
	return proc
}

func (s fleet) cpuSeconds(p *sandbox.Process) float64 {
	stat, err := s.proc(p).Stat()
	s.must(err)
	return stat.CPUTime()
}

// memory is in MiB.
func (s fleet) memory(part func(procfs.ProcStatus) uint64) float64 {
	return slices.Max(s.usage(func(p *sandbox.Process) float64 {
		status, err := s.proc(p).NewStatus()
		s.must(err)
		return float64(part(status)) / mebibyte
	}))
}

func resident(s procfs.ProcStatus) uint64  { return s.VmRSS }
func anonymous(s procfs.ProcStatus) uint64 { return s.RssAnon }
func peak(s procfs.ProcStatus) uint64      { return s.VmHWM }

// writeCounts are the writes to pods, and those to anything but pods and Leases.
type writeCounts struct{ pods, other float64 }

// writes counts what anyone has asked either API server to store. It scrapes each once, as Leases are written all the time.
func (s fleet) writes() (n writeCounts) {
	s.b.Helper()
	for _, c := range s.Clusters() {
		metrics := s.apiMetrics(c)
		for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
			count := func(labels ...string) float64 {
				sum, _ := metrics.Sum("apiserver_request_total", append([]string{"verb=" + verb, "dry_run="}, labels...)...)
				return sum
			}
			n.pods += count("resource=pods")
			n.other += count() - count("resource=pods") - count("resource=leases")
		}
	}
	return n
}

// rollOut creates applications in eu, with the ReplicaSets, pods and status that their controllers would give them.
func (s fleet) rollOut(namespaces []string, from, to int, pods int32, labels func(namespace string) map[string]string) {
	s.b.Helper()
	api := s.client(s.eu.Config)
	create, update := metav1.CreateOptions{}, metav1.UpdateOptions{}
	child := func(owner metav1.Object, kind, name string, labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: owner.GetName() + "-" + name, Labels: labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))},
		}
	}
	s.each(to-from, atOnce, func(i int) error {
		namespace := namespaces[(from+i)%len(namespaces)]
		d := application(namespace, from+i, labels(namespace))
		d.Spec.Replicas = &pods
		d, err := api.AppsV1().Deployments(namespace).Create(s.ctx, d, create)
		if err != nil {
			return err
		}
		template := d.Spec.Template
		rs, err := api.AppsV1().ReplicaSets(namespace).Create(s.ctx, &appsv1.ReplicaSet{
			ObjectMeta: child(d, "Deployment", "5c689d88bb", template.Labels),
			Spec:       appsv1.ReplicaSetSpec{Replicas: &pods, Selector: d.Spec.Selector, Template: template},
		}, create)
		if err != nil {
			return err
		}
		template.Spec.NodeName = s.eu.Nodes()[0]
		for n := range pods {
			pod, err := api.CoreV1().Pods(namespace).Create(s.ctx, &corev1.Pod{ObjectMeta: child(rs, "ReplicaSet", fmt.Sprint("x7k2", n), template.Labels), Spec: template.Spec}, create)
			if err != nil {
				return err
			}
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			if _, err := api.CoreV1().Pods(namespace).UpdateStatus(s.ctx, pod, update); err != nil {
				return err
			}
		}
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: pods, ReadyReplicas: pods}
		_, err = api.AppsV1().Deployments(namespace).UpdateStatus(s.ctx, d, update)
		return err
	})
}
