// Package rehearsal finds out whether a standby could start its workloads, and runs none of their code to do so.
//
// The Controller decides which workloads are due, and sums up each group's findings (summary.go). One rehearsal (run.go)
// makes a dry run, reads what cannot be tried out (snapshot.go), and then watches a pod that has the workload's images
// and Baton's program (pod.go). Package preflight judges each of those. Only the leader rehearses, and nothing is stored.
//
// A standby that expects a takeover uses such pods to pull the images (pull.go) on the nodes that the real pods will probably get (nodes.go).
package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/webhook/writer"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/pkg/workload/preflight"
)

const (
	// maxRunning bounds the rehearsals under way.
	maxRunning = 8
	// A workload that has passed is rehearsed again within interval, at a multiple of batchInterval.
	// Rehearsals that run together share the passes over all workloads, which cost more than a rehearsal does.
	interval, batchInterval = time.Hour, 10 * time.Minute
	// Any other is after firstRetry, doubling up to maxFailedRetry or maxUnknownRetry.
	firstRetry      = 2 * time.Second
	maxFailedRetry  = time.Minute
	maxUnknownRetry = 10 * time.Minute
)

// interruptions are the reasons for a doubt that shows nothing new, and so does not end a failure.
var interruptions = []string{"CannotRead", "DryRunFailed", "PodDeleted"}

// Verdicts gives the desired state of each group.
type Verdicts interface {
	Groups() []string
	Desired(group string) workload.DesiredState
	IsLeader() bool
}

// Config is what a Controller needs. Its functions must not block.
type Config struct {
	Client   *kube.Client
	Cache    *cache.Cache
	Writer   *writer.Writer
	Verdicts Verdicts
	// Replica is the name of this replica's pod.
	Replica string
	// Sidecar returns what guards are built from in a namespace.
	Sidecar func(namespace string) (inject.SidecarConfig, error)
	// Owners returns the owners with which rehearsal pods are deleted when Baton is uninstalled.
	Owners func() []metav1.OwnerReference
	// OnStatus is called when the result of Status has changed for a group, and OnTrial when that of Trial may have.
	OnStatus func(groups ...string)
	OnTrial  func()
}

// The Controller runs apart from the reconciler, so that its work delays no handover.
type Controller struct {
	loop.Loop
	cfg Config
	// Only passes use shortfalls.
	shortfalls loop.Stopwatch[string]
	// planning bounds the pulls that read from the API server at once.
	planning chan struct{}

	mu       sync.Mutex // guards the rest
	records  map[types.UID]*record
	statuses map[string]contract.Rehearsal
	trials   []cache.GroupMember
	running  int
	// snapshot is dropped by a pass that leaves no rehearsal under way.
	snapshot *snapshot
	// pods has the rehearsal pods that are in use, by name. A pass deletes any other.
	pods map[string]*corev1.Pod
	// pulledAt has when a rehearsal pod last ran from an image. A pass empties it unless some group pulls.
	pulledAt map[nodeImage]time.Time
}

// A subject is what one rehearsal is of. A result holds only for as long as its subject is the same.
type subject struct {
	template uint64
	guarded  bool
}

// A record is one workload's rehearsals.
type record struct {
	member cache.GroupMember
	wanted subject
	// changed is when wanted last did, and notBefore is the time before which a result is too old.
	changed, notBefore time.Time
	// cancel ends the rehearsal that is under way, and is nil if none is.
	cancel context.CancelFunc
	// pull is nil unless its group expects a takeover.
	pull *pull

	// result is that of the last rehearsal, which was of tried and began at began. Until there is one, began is zero.
	result result
	tried  subject
	began  time.Time
	next   time.Time
	// misses counts the rehearsals in a row that did not pass, and had one outcome.
	misses int
}

// New returns a Controller that does nothing until Run.
func New(cfg Config) *Controller {
	return &Controller{
		Loop: loop.New(), cfg: cfg, planning: make(chan struct{}, maxRunning),
		records: map[types.UID]*record{}, pods: map[string]*corev1.Pod{}, pulledAt: map[nodeImage]time.Time{},
	}
}

// Run makes passes until ctx ends. The caches must have synced.
func (c *Controller) Run(ctx context.Context) { c.Loop.Run(ctx, c.reconcile) }

// Status returns what is known of a group.
func (c *Controller) Status(group string) contract.Rehearsal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statuses[group]
}

// SetTrials takes the running workloads whose pods are to be replaced by guarded ones, if a rehearsal shows that those would start.
func (c *Controller) SetTrials(members []cache.GroupMember) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.EqualFunc(c.trials, members, func(a, b cache.GroupMember) bool { return a.UID == b.UID && a.Summary == b.Summary }) {
		c.Trigger()
	}
	c.trials = members
}

// Trial returns what a rehearsal with guards has shown of a workload's present template. Its Outcome is empty until one has ended.
func (c *Controller) Trial(m cache.GroupMember) contract.Finding {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.records[m.UID]
	switch {
	case r == nil || r.began.IsZero() || r.tried != subject{m.Summary.Digest, true}:
		return contract.Finding{}
	case r.result.Outcome == contract.Passed && !r.result.guardWorked:
		return preflight.Doubt("GuardNotTried", "a NetworkPolicy keeps rehearsal pods from reaching Baton")
	}
	return r.result.Finding
}

func (c *Controller) reconcile(ctx context.Context, timer *loop.Timer) error {
	var standbys []cache.Group
	leads := c.cfg.Verdicts.IsLeader()
	for _, name := range c.cfg.Verdicts.Groups() {
		if desired := c.cfg.Verdicts.Desired(name); leads && desired.Verdict.Rehearse {
			members := slices.DeleteFunc(c.cfg.Cache.Members(name, true), func(m cache.GroupMember) bool { return m.Settings.NoRehearsal || !c.startsPods(m, desired) })
			standbys = append(standbys, cache.Group{Name: name, Desired: desired, Members: members})
		}
	}
	short := c.checkQuotas(timer, standbys)

	c.mu.Lock()
	c.updateRecords(timer.Now, standbys, leads)
	c.startPulls(ctx, timer, standbys)
	c.startDue(ctx, timer, short)
	old, fresh := c.statuses, c.summarize(standbys, short)
	c.statuses = fresh
	c.mu.Unlock()

	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(fresh)) {
		if !reflect.DeepEqual(old[name], fresh[name]) {
			c.cfg.OnStatus(name)
		}
	}
	pause := timer.Pause()
	var err error
	if leads {
		err = c.deleteUnusedPods(ctx)
	}
	loop.Sleep(ctx, pause)
	return err
}

// startsPods reports whether a takeover would start pods of a member that no other member accounts for.
func (c *Controller) startsPods(m cache.GroupMember, desired workload.DesiredState) bool {
	finished := m.Finished && !m.IsStep() || m.Parked() && m.Record.Finished && !m.Settings.Rerun
	return desired.AllowsNamespace(m.Object) && m.Database == nil && m.HasCopies() && m.FormerWorkload == nil && !m.Deleting &&
		!finished && !m.Halted() && c.cfg.Cache.Workload(m.Target) == nil
}

// updateRecords keeps a record for each workload that is to be rehearsed. It ends the rehearsals
// of the others, so that no rehearsal pod uses a quota that a takeover needs.
func (c *Controller) updateRecords(now time.Time, standbys []cache.Group, leads bool) {
	old := c.records
	c.records = make(map[types.UID]*record, len(old))
	keep := func(m cache.GroupMember, guarded bool, notBefore time.Time) {
		r := cmp.Or(old[m.UID], &record{})
		if wanted := (subject{m.Summary.Digest, guarded}); wanted != r.wanted {
			r.wanted, r.changed, r.misses = wanted, now, 0
			r.stop()
		}
		r.member, r.notBefore, c.records[m.UID] = m, notBefore, r
	}
	for _, g := range standbys {
		for _, m := range g.Members {
			if m.Template != nil {
				keep(m, g.Desired.RequiresGuard(m.Object), g.Desired.Verdict.RehearseAfter)
			}
		}
	}
	for _, m := range c.trials {
		if leads && c.records[m.UID] == nil {
			keep(m, true, time.Time{})
		}
	}
	for uid, r := range old {
		if c.records[uid] == nil {
			r.stop()
		}
	}
}

func (r *record) stop() {
	r.endPull()
	if r.cancel != nil {
		r.cancel()
	}
}

// current reports whether the result is of the present template, and new enough.
func (r *record) current() bool {
	return !r.began.IsZero() && r.tried == r.wanted && !r.began.Before(r.notBefore)
}

// urgency orders the rehearsals that are due: first those that an order waits for, then the latest changes, then the repeats.
func (r *record) urgency() (class int, within int64) {
	switch {
	case r.current():
		return 2, r.next.UnixNano()
	case r.notBefore.IsZero():
		return 1, -r.changed.UnixNano()
	}
	return 0, 0
}

// startDue leaves out the workloads that short has a finding for, as their quota may have no room for a rehearsal pod either.
func (c *Controller) startDue(ctx context.Context, timer *loop.Timer, short map[string]contract.Finding) {
	var due []*record
	for _, r := range c.records {
		settling := r.misses == 1 && r.result.Outcome == "" // See finish.
		if _, isShort := short[r.member.Key]; r.cancel == nil && !isShort && (!r.current() && !settling || !timer.WaitsFor(r.next)) {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b *record) int {
		classA, withinA := a.urgency()
		classB, withinB := b.urgency()
		return cmp.Or(cmp.Compare(classA, classB), cmp.Compare(withinA, withinB), strings.Compare(a.member.Key, b.member.Key))
	})
	for _, r := range due[:min(len(due), maxRunning-c.running)] {
		run := run{Controller: c, snapshot: c.snapshotAt(ctx, timer.Now, r.notBefore), member: r.member, subject: r.wanted, lastNode: r.result.failedOn}
		var runCtx context.Context
		runCtx, r.cancel = context.WithCancel(ctx)
		c.running++
		go func() { c.finish(runCtx, r, run.subject, timer.Now, run.rehearse(runCtx)) }()
	}
	if c.running == 0 {
		c.snapshot = nil
	}
}

// snapshotAt returns a snapshot that is recent, and was not taken before notBefore. The caller must hold mu.
func (c *Controller) snapshotAt(ctx context.Context, now, notBefore time.Time) *snapshot {
	if c.snapshot == nil || now.Sub(c.snapshot.taken) >= firstRetry || c.snapshot.taken.Before(notBefore) {
		c.snapshot = newSnapshot(ctx, c.cfg, now)
	}
	return c.snapshot
}

func (c *Controller) finish(ctx context.Context, r *record, tried subject, began time.Time, res result) {
	defer c.Trigger()
	c.mu.Lock()
	defer c.mu.Unlock()
	cancelled := ctx.Err() != nil
	r.cancel()
	r.cancel = nil
	if c.running--; cancelled {
		return
	}
	if r.result.Outcome == contract.Failed && r.tried == tried && slices.Contains(interruptions, res.Reason) {
		res = r.result
	}
	if r.result.Outcome != "" && r.result.Outcome != res.Outcome {
		r.misses = 0
	}
	r.misses++
	switch backoff := firstRetry << min(r.misses, 10); res.Outcome {
	case contract.Passed:
		r.misses, r.next = 0, began.Add(interval).Truncate(batchInterval)
	case contract.Failed:
		r.next = began.Add(min(backoff, maxFailedRetry))
	case contract.Unknown:
		r.next = began.Add(min(backoff, maxUnknownRetry))
	}
	// One apply may create a workload a moment before its ServiceAccount or claim, so what was only read must fail twice.
	if r.misses == 1 && res.Outcome == contract.Failed && res.failedOn == "" && r.result.Outcome != contract.Failed {
		r.result, r.began = result{}, time.Time{}
		return
	}
	r.result, r.tried, r.began = res, tried, began
	if len(c.trials) > 0 {
		c.cfg.OnTrial()
	}
}

// deleteUnusedPods also removes the pods of a replica that was killed during a rehearsal.
func (c *Controller) deleteUnusedPods(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	for _, pod := range c.cfg.Cache.RehearsalPods(metav1.NamespaceAll) {
		c.mu.Lock()
		inUse := c.pods[pod.Name] != nil
		c.mu.Unlock()
		if !inUse && pod.DeletionTimestamp == nil && strings.HasPrefix(pod.Name, preflight.PodName+"-") {
			err = errors.Join(err, c.deletePod(ctx, pod))
		}
	}
	return err
}
