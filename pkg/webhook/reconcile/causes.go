package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/plain"
)

const (
	// maxDiagnoses is how many of a group's workloads get a cause, and maxCause how many characters each may have.
	maxDiagnoses = 5
	maxCause     = 300
	// A workload is first looked into when it has not run for diagnosisDelay, and then at each diagnosisInterval.
	diagnosisDelay    = 2 * time.Second
	diagnosisInterval = 5 * time.Second
)

// A diagnosis is what is known of why one workload's pods do not run.
type diagnosis struct {
	since, nextRead time.Time
	// event is the text of the latest Warning event about it.
	event string
}

// cause says why the pods of a workload that should run do not, or is empty.
func (p *pass) cause(m member, w contract.Workload) string {
	waits := w.Scheduled && slices.ContainsFunc(m.children, func(c child) bool { return c.working && m.unstarted(c) }) ||
		m.Kind.Once && w.Running && !m.loose() && !p.s.inventory.cached(m.Object).started(m.Ref)
	if w.Ready && !waits || len(p.diagnosed) == maxDiagnoses {
		return ""
	}
	if p.diagnosed == nil {
		p.diagnosed = map[string]*diagnosis{}
	}
	d := cmp.Or(p.diagnoses[m.Key], &diagnosis{since: p.now})
	if p.diagnosed[m.Key] = d; p.until(d.since.Add(diagnosisDelay)) {
		return ""
	}
	p.recheck(diagnosisInterval)
	if m.Parked() {
		_, problem := p.problem(m)
		return clipCause(cmp.Or(problem, "Baton has not restored it yet"))
	}
	if !m.loose() {
		m = p.s.inventory.cached(m.Object)
	}
	for _, pod := range m.pods {
		if pod.fault != "" && !pod.terminating() {
			return clipCause(pod.fault)
		}
	}
	if p.round.responsible && !p.until(d.nextRead) {
		d.nextRead = p.now.Add(diagnosisInterval)
		s, subjects, event := p.s, m.eventSubjects(), ""
		p.start(task{
			key: "events " + m.Key, allowance: s.extras,
			do: func(ctx context.Context) (err error) {
				event, err = s.latestWarning(ctx, m.Ref.Namespace, subjects)
				return err
			},
			done: func() { d.event = event },
		})
	}
	return clipCause(d.event)
}

func clipCause(text string) string { return fmt.Sprintf("%.*s", maxCause, plain.Text(text)) }

// eventSubjects returns the objects whose events may say why m does not run: a pod that is
// not ready, or else whatever fails to create pods.
func (m member) eventSubjects() (subjects []types.UID) {
	if i := slices.IndexFunc(m.pods, func(p *pod) bool { return !p.ready && !p.terminating() }); i >= 0 {
		return []types.UID{m.pods[i].uid}
	}
	for _, c := range m.children {
		if !c.quiet && len(subjects) < maxCases {
			subjects = append(subjects, c.uid)
		}
	}
	if m.Kind.StartsJobs {
		return subjects
	}
	return append(subjects, m.UID)
}

// latestWarning returns the reason and message of the latest Warning event about the first of the objects that has one.
func (s *Sweeper) latestWarning(ctx context.Context, namespace string, objects []types.UID) (string, error) {
	for _, uid := range objects {
		events, err := s.typed.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(uid)})
		if err != nil {
			return "", err
		}
		if len(events.Items) > 0 {
			latest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
			return latest.Reason + ": " + strings.TrimPrefix(latest.Message, "(combined from similar events): "), nil
		}
	}
	return "", nil
}

// podFault returns the scheduler's or the kubelet's reason why a pod does not run, or "".
func podFault(pod *corev1.Pod) string {
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return c.Reason + ": " + c.Message
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting, last := c.State.Waiting, cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); {
		case c.Ready:
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, waiting.Reason):
			return waiting.Reason + ": " + waiting.Message
		case last != nil && last.ExitCode != 0 && c.RestartCount > 0:
			return fmt.Sprintf("CrashLoopBackOff: container %s keeps exiting with code %d (%s)", c.Name, last.ExitCode, last.Reason)
		}
	}
	return ""
}
