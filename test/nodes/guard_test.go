//go:build nodes

package nodes_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"syscall"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/nodes"
)

func job(g *v1alpha1.FailoverGroup, name string, flags ...string) *batchv1.Job {
	template := nodes.Template(name, flags...)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: restricted, Name: name, Labels: map[string]string{nodes.GroupLabel: g.Name}},
		Spec:       batchv1.JobSpec{Template: template},
	}
}

func (s *scenario) guardOf(c *nodes.Cluster, a app) (nodes.Container, error) {
	return c.Container(a.Namespace, s.Ledger.Runs(a.Name).In(c.Name)[0].Pod, "baton-guard")
}

// killGuard returns once the kubelet has started it again.
func (s *scenario) killGuard(c *nodes.Cluster, a app) {
	s.Helper()
	old, err := s.guardOf(c, a)
	s.must(err)
	s.must(old.Signal(s.Context(), syscall.SIGKILL))
	start := time.Now()
	s.await("another guard", func(context.Context) error {
		fresh, err := s.guardOf(c, a)
		if err == nil && fresh.PID == old.PID {
			return errors.New("the old one runs")
		}
		return err
	})
	s.Log("A killed guard was back after", since(start))
}

// measureGuard logs what an app's guard costs from now until done.
func (s *scenario) measureGuard(c *nodes.Cluster, a app, done <-chan time.Time) {
	guard, err := s.guardOf(c, a)
	s.must(err)
	ticks := func() (sum int) {
		stat, err := guard.Proc("stat")
		s.must(err)
		for _, field := range strings.Fields(stat)[13:15] { // utime and stime
			n, err := strconv.Atoi(field)
			s.must(err)
			sum += n
		}
		return sum
	}
	start, before := time.Now(), ticks()
	<-done
	status, err := guard.Status()
	s.must(err)
	s.Logf("A guard had at most %s resident, and used %d ms of CPU in %v", status["VmHWM"], 10*(ticks()-before), since(start))
}
