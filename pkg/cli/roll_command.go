package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	rollInterval = time.Second
	// statusLag is how long the status gets to catch up with the pods, before the roll ends.
	statusLag = 5 * time.Second
)

func rollCommand(c cluster) *cobra.Command {
	var r roller
	cmd := &cobra.Command{
		Use:   "roll GROUP",
		Short: "Replace a group's unguarded pods in this cluster, one at a time",
		Long: "Replace the pods of a group that have no guard and would get one. Each is evicted, so disruption budgets hold, and the next waits\n" +
			"until its controller has as many Ready pods as before. No template changes, and no pod newer than the command is touched.\n" +
			"Baton does this by itself in Deployments that have another Ready replica. Other pods wait for this command.\n\n" +
			"It exits with 2 if unguarded pods remain, and with 3 if Baton is not writing status.",
		Example: "  kubectl baton roll payments --dry-run\n  kubectl baton roll payments --timeout 20m",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "Only list the pods, and ask whether each could be evicted now")
	sessionCommand(c, cmd, func(ctx context.Context, s *session, args []string) error {
		r.session, r.groupName, s.started = s, args[0], time.Now()
		return r.run(ctx)
	})
	cmd.Flag("timeout").Usage = "How long the whole roll may take; 0 is no limit"
	return cmd
}

// A roller evicts a group's unguarded pods one at a time, so that their replacements get a guard.
type roller struct {
	*session
	// groupName names the group, and self this cluster.
	groupName, self string
	dryRun          bool
	// old has the pods that were there at the start, and have not been evicted yet.
	old map[types.UID]bool
	// latest is the group as last read.
	latest   *v1alpha1.FailoverGroup
	replaced int
}

func (r *roller) run(ctx context.Context) error {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	err := r.begin(ctx)
	if err == nil && r.dryRun {
		return r.listDryRun(ctx)
	} else if err == nil {
		err = r.roll(ctx)
		err = cmp.Or(err, r.summarize())
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; run it again to go on", r.whyEnded(ctx))
	}
	return err
}

// begin checks that a roll can help, and records which pods exist. UIDs tell those from later pods without comparing clocks.
func (r *roller) begin(ctx context.Context) error {
	snap, err := readSnapshot(ctx, r.api, r.groupName)
	if err = cmp.Or(err, staleError(snap.stale)); err != nil {
		return err
	}
	r.latest, r.old = &snap.groups[0], map[types.UID]bool{}
	switch spec := r.latest.Spec; {
	case spec.Guard != nil && !*spec.Guard:
		return fmt.Errorf("%s has spec.guard set to false, so a new pod would get no guard", r.groupName)
	case spec.Mode == v1alpha1.ModeObserve:
		return fmt.Errorf("%s is in mode Observe, so a new pod would get no guard", r.groupName)
	case snap.fleet == nil:
		return errors.New("this cluster has no Fleet, so there is no lease for a guard to keep")
	}
	r.self = snap.fleet.Status.Self
	namespaces := r.latest.Spec.Namespaces
	if slices.Contains(namespaces, "*") {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		var pods metav1.PartialObjectMetadataList
		pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
		if err := r.api.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			r.old[pod.UID] = true
		}
	}
	return nil
}

func (r *roller) workloads() v1alpha1.WorkloadsStatus {
	return *cmp.Or(r.latest.Status.Workloads, &v1alpha1.WorkloadsStatus{})
}

// candidates returns the pods that the status lists as rollable and that may be evicted. A positive limit bounds their number.
func (r *roller) candidates(ctx context.Context, limit int) (pods []*corev1.Pod, _ error) {
	for _, key := range r.workloads().RollablePods {
		namespace, name, _ := strings.Cut(key, "/")
		pod := &corev1.Pod{}
		if err := r.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, pod); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if r.old[pod.UID] && pod.DeletionTimestamp == nil && metav1.GetControllerOf(pod) != nil {
			if pods = append(pods, pod); len(pods) == limit {
				break
			}
		}
	}
	return pods, nil
}

func (r *roller) listDryRun(ctx context.Context) error {
	pods, err := r.candidates(ctx, -1)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		switch err := r.evict(ctx, pod); {
		case apierrors.IsTooManyRequests(err):
			fmt.Fprintf(r.out, "Would wait to evict %s: %s\n", client.ObjectKeyFromObject(pod), evictionRefusal(err))
		case err != nil:
			return err
		default:
			fmt.Fprintln(r.out, "Would evict", client.ObjectKeyFromObject(pod))
		}
	}
	unguarded := int(r.workloads().UnguardedPods)
	fmt.Fprintf(r.out, "Nothing was changed. This cluster has %s.\n", plural(unguarded, "unguarded pod"))
	if rest := unguarded - len(pods); rest > 0 {
		fmt.Fprintf(r.out, "The status names only the oldest that a roll would mend, which leaves out %d. It says: %s\n", rest, printable(r.guardedCondition().Message))
	}
	r.reportOtherClusters()
	return nil
}

// roll ends when the status counts no unguarded pod, or has listed no candidate for statusLag.
func (r *roller) roll(ctx context.Context) error {
	for idle := time.Now(); ; {
		pods, err := r.candidates(ctx, 1)
		settled := r.latest.Status.ObservedGeneration == r.latest.Generation && r.workloads().UnguardedPods == 0
		switch {
		case err != nil:
			return err
		case len(pods) > 0:
			if err := r.replace(ctx, pods[0]); err != nil {
				return err
			}
			idle, err = time.Now(), r.refresh(ctx)
		case settled || time.Since(idle) > statusLag:
			return nil
		default:
			err = r.sleepAndRefresh(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// refresh reads the group again. It fails if the group no longer runs in this cluster, as evicted pods would not be replaced.
func (r *roller) refresh(ctx context.Context) error {
	group, err := getGroup(ctx, r.api, r.groupName)
	if err != nil {
		return err
	}
	runs := func(g *v1alpha1.FailoverGroup) bool {
		return slices.Contains([]handover.Phase{handover.Starting, handover.Active, handover.Forced}, handover.Phase(g.Status.Phase))
	}
	if runs(r.latest) && !runs(group) {
		return fmt.Errorf("the roll has ended, as this cluster's phase is now %s", printable(group.Status.Phase))
	}
	r.latest = group
	return nil
}

func (r *roller) sleepAndRefresh(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(rollInterval):
		return r.refresh(ctx)
	}
}

func (r *roller) evict(ctx context.Context, pod *corev1.Pod) error {
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if r.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return r.api.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: options})
}

// evictionRefusal says why an eviction was refused. It names the disruption budget, if the API server does.
func evictionRefusal(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return printable(cause.Message)
	}
	return printable(plain.Text(err.Error()))
}

func (r *roller) replace(ctx context.Context, pod *corev1.Pod) error {
	key := client.ObjectKeyFromObject(pod)
	for {
		// Baton must be running, or the new pod would get no guard.
		snap, err := awaitLeader(ctx, r.api)
		if err = cmp.Or(err, staleError(snap.stale)); err != nil {
			return err
		}
		before, err := r.siblings(ctx, pod)
		if err != nil {
			return err
		}
		switch err := r.evict(ctx, pod); {
		case err == nil:
			delete(r.old, pod.UID)
			r.step("evicted %s", key)
			return r.awaitReplacement(ctx, pod, before)
		case apierrors.IsNotFound(err), apierrors.IsConflict(err):
			delete(r.old, pod.UID)
			return nil
		case !apierrors.IsTooManyRequests(err):
			return fmt.Errorf("evicting %s: %w", key, err)
		default:
			r.step("waiting to evict %s: %s", key, evictionRefusal(err))
		}
		if err := r.sleepAndRefresh(ctx); err != nil {
			return err
		}
	}
}

// A podSet is one controller's pods that have neither succeeded nor failed.
type podSet struct {
	pods map[types.UID]*corev1.Pod
	// alive counts the pods that are not being deleted, and ready those of them that are Ready.
	alive, ready int
}

func (r *roller) siblings(ctx context.Context, pod *corev1.Pod) (podSet, error) {
	var list corev1.PodList
	err := r.api.List(ctx, &list, client.InNamespace(pod.Namespace))
	set, controller := podSet{pods: map[types.UID]*corev1.Pod{}}, metav1.GetControllerOf(pod).UID
	for i := range list.Items {
		p := &list.Items[i]
		if owner := metav1.GetControllerOf(p); owner == nil || owner.UID != controller || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded {
			continue
		}
		if set.pods[p.UID] = p; p.DeletionTimestamp == nil {
			set.alive++
		}
		if podReady(p) {
			set.ready++
		}
	}
	return set, err
}

func podReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (r *roller) awaitReplacement(ctx context.Context, pod *corev1.Pod, before podSet) error {
	owner := metav1.GetControllerOf(pod)
	for {
		if err := r.sleepAndRefresh(ctx); err != nil {
			return err
		}
		now, err := r.siblings(ctx, pod)
		switch {
		case err != nil:
			return err
		case now.pods[pod.UID] != nil:
			r.step("waiting for %s to exit", pod.Name)
		case now.ready < before.ready || now.alive < before.alive:
			r.step("waiting for %s %s to replace %s: %d of %d pods are Ready", owner.Kind, owner.Name, pod.Name, now.ready, before.ready)
		default:
			for uid, p := range now.pods {
				if before.pods[uid] == nil && p.Labels[workload.LabelGuarded] != "true" {
					return fmt.Errorf("the new pod %s has no guard either, so no more were evicted; see kubectl baton doctor", client.ObjectKeyFromObject(p))
				}
			}
			r.replaced++
			r.step("replaced %s: %s %s has %s", pod.Name, owner.Kind, owner.Name, plural(now.ready, "Ready pod"))
			return nil
		}
	}
}

func (r *roller) guardedCondition() *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(r.latest.Status.Conditions, status.Guarded), &metav1.Condition{})
}

// reportOtherClusters prints the other clusters that need a roll, and returns their number of unguarded pods.
func (r *roller) reportOtherClusters() (pods int) {
	for _, c := range r.latest.Status.Clusters {
		if c.Name != r.self && !c.Silent && c.Report != nil && c.Report.UnguardedPods > 0 {
			fmt.Fprintf(r.out, "%s has %s. Run this command there.\n", printable(c.Name), plural(int(c.Report.UnguardedPods), "unguarded pod"))
			pods += int(c.Report.UnguardedPods)
		}
	}
	return pods
}

func (r *roller) summarize() error {
	left := int(r.workloads().UnguardedPods)
	fmt.Fprintf(r.out, "\nReplaced %s. This cluster has %s.\n", plural(r.replaced, "pod"), plural(left, "unguarded pod"))
	if c := r.guardedCondition(); c.Status == metav1.ConditionFalse {
		fmt.Fprintln(r.out, "The status says:", printable(c.Message))
	}
	if left > 0 {
		fmt.Fprintln(r.out, "A roll also leaves the pods of Jobs to finish, and those that are newer than it.")
	}
	if left += r.reportOtherClusters(); left > 0 {
		return exitCodeError{exitFinding, "not every pod has a guard"}
	}
	return nil
}
