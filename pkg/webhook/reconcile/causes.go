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
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

const (
	// maxDiagnoses is how many of a group's workloads are diagnosed, and maxCauseLength how many characters a cause may have.
	maxDiagnoses   = 5
	maxCauseLength = 300
	// A workload is first diagnosed when it has not run for diagnosisDelay, and then at each diagnosisInterval.
	diagnosisDelay    = 2 * time.Second
	diagnosisInterval = 5 * time.Second
)

// A diagnosis is what is known of why one workload's pods do not run.
type diagnosis struct {
	since, nextRead time.Time
	// event is the text of the latest Warning event about the workload.
	event string
}

// cause says why the pods of a workload that should run do not, or is empty. It adds the workload to diagnoses
// if there is room, and otherwise gives only a pod's fault that needs a person, on which the others may be waiting.
func (p *pass) cause(m member, w contract.Workload, diagnoses map[string]*diagnosis) string {
	jobPending := w.Scheduled && slices.ContainsFunc(m.Children, func(job cache.Child) bool { return job.Active && m.JobPending(job) }) ||
		m.Kind.RunsToCompletion && w.Running && !m.Loose() && !p.cfg.Cache.Member(m.Object).JobStarted(m.Ref)
	if w.Ready && !jobPending {
		return ""
	}
	if len(diagnoses) == maxDiagnoses {
		if fault := p.withPods(m).podFault(); preflight.WillNotMend(fault) {
			return brief(fault)
		}
		return ""
	}
	d := cmp.Or(p.diagnoses[m.Key], &diagnosis{since: p.Now})
	diagnoses[m.Key] = d
	if p.WaitsFor(d.since.Add(diagnosisDelay)) {
		return ""
	}
	p.RequeueAfter(diagnosisInterval)
	return brief(p.diagnose(m, d))
}

func brief(cause string) string { return fmt.Sprintf("%.*s", maxCauseLength, plain.Text(cause)) }

// withPods looks up a member's pods, which a pass over a group that runs has not done.
func (p *pass) withPods(m member) member {
	if !m.Loose() {
		m.GroupMember = p.cfg.Cache.Member(m.Object)
	}
	return m
}

func (m member) podFault() string {
	for _, pod := range m.LivePods {
		if pod.Fault != "" && !pod.Terminating() {
			return pod.Fault
		}
	}
	return ""
}

func (p *pass) diagnose(m member, d *diagnosis) string {
	if m.Parked() {
		_, problem := p.problemOf(m)
		return cmp.Or(problem, "Baton has not restored it yet")
	}
	m = p.withPods(m)
	if fault := m.podFault(); fault != "" {
		return fault
	}
	if p.round.leads && !p.WaitsFor(d.nextRead) {
		d.nextRead = p.Now.Add(diagnosisInterval)
		r, event := p.Reconciler, ""
		p.start(task{
			key: "events " + m.Key, semaphore: r.background,
			do:   func(ctx context.Context) (err error) { event, err = r.latestWarning(ctx, m); return err },
			done: func() { d.event = event },
		})
	}
	return d.event
}

// eventSubjects returns the objects whose events may say why m does not run: a pod that is not ready, or else whatever fails to create pods.
func (m member) eventSubjects() (subjects []types.UID) {
	if i := slices.IndexFunc(m.LivePods, func(p *cache.Pod) bool { return !p.Ready && !p.Terminating() }); i >= 0 {
		return []types.UID{m.LivePods[i].UID}
	}
	for _, c := range m.Children {
		if !c.Idle && len(subjects) < maxExamples {
			subjects = append(subjects, c.UID)
		}
	}
	if m.Kind.StartsJobs {
		return subjects
	}
	return append(subjects, m.UID)
}

// latestWarning returns the reason and message of the latest Warning event about the first of m's eventSubjects that has one.
// A Normal event ends the warnings before it, as when an image is pulled once a volume has been mounted after all.
func (r *Reconciler) latestWarning(ctx context.Context, m member) (string, error) {
	for _, uid := range m.eventSubjects() {
		events, err := r.cfg.Client.CoreV1().Events(m.Ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
		if err != nil {
			return "", err
		}
		slices.SortFunc(events.Items, func(a, b corev1.Event) int { // Within one second, Normal comes first.
			return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), strings.Compare(a.Type, b.Type))
		})
		if len(events.Items) > 0 && events.Items[0].Type == corev1.EventTypeWarning {
			latest := events.Items[0]
			return latest.Reason + ": " + strings.TrimPrefix(latest.Message, "(combined from similar events): "), nil
		}
	}
	return "", nil
}
