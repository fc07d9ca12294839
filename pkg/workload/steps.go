package workload

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/contract"
)

// A Trigger says when a step Job runs. It is the value of AnnotationRun.
type Trigger string

// The triggers.
const (
	OnActivate   Trigger = "OnActivate"
	OnDeactivate Trigger = "OnDeactivate"
)

const (
	// maxStepName leaves room for the suffix of a run's name, as a CronJob's name does.
	maxStepName = 52
	// keepRuns is how long a finished run is kept, in seconds, unless its template says.
	keepRuns = 7 * 24 * 60 * 60
	// minKeepRuns keeps a run for long enough to have its outcome stored.
	minKeepRuns = 60 * 60
)

// IsStep says that o is a step Job. It stays suspended, and Baton creates a copy of it for each run.
func (o *Object) IsStep() bool {
	return o.Settings.Run != "" && o.Group != "" && !o.Owned() && o.Source != PodLabel
}

// RunsStep says that o is the step Job that is to run now.
func (s DesiredState) RunsStep(o *Object) bool {
	q := s.Verdict.Sequence
	return q.Job.Move != "" && q.Stage == o.Stage() && !s.Lapsed && s.actions.DestroyBeforeCreate == s.Verdict.Actions.DestroyBeforeCreate && s.AllowsNamespace(o)
}

// StepIsOver says that no run of the step o may go on. A step whose turn lies ahead is not over: after a
// change of leader the verdict begins again at the first stage, and a run that is under way must outlast that.
func (s DesiredState) StepIsOver(o *Object) bool {
	q := s.Verdict.Sequence
	switch s.actions.DestroyBeforeCreate {
	case contract.Run:
		return o.Settings.Run != OnActivate || !q.Limited || o.Stage().Compare(q.Stage) < 0
	case contract.Park:
		return o.Settings.Run != OnDeactivate || !q.Limited || s.Lapsed || o.Stage().Compare(q.Stage) > 0
	default:
		return false
	}
}

// stepFault says why a step Job or a database cannot be in its group, or is empty.
func (s DesiredState) stepFault(o *Object) string {
	switch {
	case o.IsStep() && len(o.Ref.Name) > maxStepName:
		return fmt.Sprintf("the name of a Job with the annotation %s may have at most %d characters, as each run adds to it", AnnotationRun, maxStepName)
	case (o.IsStep() || o.Database != nil) && s.Verdict.Rules.Shared:
		return fmt.Sprintf("step Jobs and databases need a group with maxActive 1 in a Fleet, and %s is not one", o.Group)
	}
	return ""
}

// RunName returns the name of the Job for one attempt at a step. As every replica derives the same name, no attempt can be created twice.
func RunName(template string, run contract.JobRun, attempt int) string {
	return fmt.Sprintf("%s-%.5x", template, sha256.Sum256(fmt.Appendf(nil, "%s/%d", run.Move, attempt)))
}

// NewRun returns the Job to create for a step.
func NewRun(template *batchv1.Job, group string, run contract.JobRun) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: template.Namespace, Name: RunName(template.Name, run, run.Attempt), Labels: maps.Clone(template.Labels),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: template.Name, UID: template.UID, Controller: new(true)}},
		},
		Spec: *template.Spec.DeepCopy(),
	}
	spec, pod := &job.Spec, &job.Spec.Template
	spec.Suspend, spec.Selector, spec.ManualSelector = nil, nil, nil
	spec.TTLSecondsAfterFinished = new(max(ptr.Deref(spec.TTLSecondsAfterFinished, keepRuns), minKeepRuns))
	for _, generated := range []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"} {
		delete(job.Labels, generated)
		delete(pod.Labels, generated)
	}
	facts := []corev1.EnvVar{
		{Name: "BATON_GROUP", Value: group}, {Name: "BATON_FROM", Value: run.From}, {Name: "BATON_TO", Value: run.To},
		{Name: "BATON_TERM", Value: strconv.FormatUint(run.Term, 10)}, {Name: "BATON_PLANNED", Value: strconv.FormatBool(run.Planned)},
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Concat(facts, containers[i].Env) // They come first, so that the user's variables can refer to them.
		}
	}
	return job
}

// RemakeRun returns what NewRun makes of a template for the move that job's variables describe, or nil if the template is no step Job.
func RemakeRun(template, job *batchv1.Job) *batchv1.Job {
	k := Kinds[slices.IndexFunc(Kinds, func(k *Kind) bool { return k.RunsToCompletion })]
	step := Read(k, Trim(k, string(valueOf(template))))
	if !step.IsStep() || len(job.Spec.Template.Spec.Containers) == 0 {
		return nil
	}
	facts := map[string]string{}
	for _, variable := range slices.Backward(job.Spec.Template.Spec.Containers[0].Env) { // Baton's come first.
		facts[variable.Name] = variable.Value
	}
	term, _ := strconv.ParseUint(facts["BATON_TERM"], 10, 64) // Any number will do for a Job that NewRun did not make.
	return NewRun(template, step.Group, contract.JobRun{From: facts["BATON_FROM"], To: facts["BATON_TO"], Term: term, Planned: facts["BATON_PLANNED"] == "true"})
}
