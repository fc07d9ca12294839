package dns

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
)

// Config is what a Follower needs.
type Config struct {
	// Resolver looks names up. If it is nil the system's is used.
	Resolver *net.Resolver
	// Egress limits the addresses that are polled.
	Egress egress.Rule
	Logger *slog.Logger
	// OnChange is called whenever a group's Answer changes, one call at a time. It may call Set.
	OnChange func(group string, a Answer)
}

// Answer says which cluster a group's URL leads to.
type Answer struct {
	// ID is the last id that was seen Threshold times in a row, or "" if none has been. A failed poll
	// restarts the count, and never changes ID.
	ID string
	// Err is why the last poll failed, or "" if it did not.
	Err string
}

// Follower polls the URL of each group that follows DNS.
type Follower struct {
	config Config
	client *http.Client
	ctx    context.Context // ends when Run does
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// reporting orders the calls of OnChange, and guards every debouncer.
	reporting sync.Mutex

	mu      sync.Mutex
	pollers map[string]*poller // by group
}

// A poller polls for one group. It is replaced when the group's settings change.
type poller struct {
	spec      *v1alpha1.FollowDNS
	group     string
	debouncer *debouncer // passed on to the group's next poller
	stop      context.CancelFunc
}

// A debouncer turns the results of a group's polls into its Answer.
type debouncer struct {
	url    string // the URL that was polled
	answer Answer
	lastID string
	streak int // how many polls in a row gave lastID
}

// NewFollower returns a Follower with no groups. Call Run to have it stopped.
func NewFollower(c Config) *Follower {
	ctx, cancel := context.WithCancel(context.Background())
	return &Follower{config: c, client: newClient(c.Resolver, c.Egress), ctx: ctx, cancel: cancel, pollers: map[string]*poller{}}
}

// Set starts or changes the polling for a group, whose spec must have the API server's defaults. A nil spec
// stops it and forgets the Answer, and a new URL starts again from the zero Answer. Repeating a spec changes
// nothing. Set never blocks, so a call of OnChange that is already running may end after it.
func (f *Follower) Set(group string, spec *v1alpha1.FollowDNS) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &poller{spec: spec.DeepCopy(), group: group, debouncer: &debouncer{}}
	if old := f.pollers[group]; old != nil {
		if reflect.DeepEqual(old.spec, spec) {
			return
		}
		old.stop()
		delete(f.pollers, group)
		p.debouncer = old.debouncer
	}
	if spec == nil || f.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(f.ctx)
	p.stop, f.pollers[group] = stop, p
	f.tasks.Go(func() { f.keepPolling(ctx, p) })
}

// Run waits until ctx ends, and then stops all polling. It always returns nil.
func (f *Follower) Run(ctx context.Context) error {
	<-ctx.Done()
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	f.tasks.Wait()
	return nil
}

func (f *Follower) keepPolling(ctx context.Context, p *poller) {
	f.update(ctx, p, func(d *debouncer) {
		if d.url != p.spec.URL {
			*d = debouncer{url: p.spec.URL}
		}
	})
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		polled := poll(ctx, f.client, p.spec.URL, p.spec.Timeout.Duration)
		f.update(ctx, p, func(d *debouncer) { d.add(polled, int(p.spec.Threshold)) })
	}, p.spec.Interval.Duration)
}

// update applies change to the poller's debouncer and reports any new Answer, unless the poller was stopped.
func (f *Follower) update(ctx context.Context, p *poller, change func(*debouncer)) {
	f.reporting.Lock()
	defer f.reporting.Unlock()
	if ctx.Err() != nil {
		return
	}
	before := p.debouncer.answer
	change(p.debouncer)
	answer := p.debouncer.answer
	switch {
	case answer == before:
		return
	case answer.Err != "":
		f.config.Logger.Warn("Cannot tell where DNS leads", "group", p.group, "cause", answer.Err)
	case answer.ID != "":
		f.config.Logger.Info("DNS leads to a cluster", "group", p.group, "id", answer.ID)
	}
	f.config.OnChange(p.group, answer)
}

// add updates the Answer with the result of one more poll.
func (d *debouncer) add(polled Answer, threshold int) {
	if polled.ID != d.lastID {
		d.lastID, d.streak = polled.ID, 0
	}
	d.streak++
	if d.answer.Err = polled.Err; polled.Err == "" && d.streak >= threshold {
		d.answer.ID = polled.ID
	}
}
