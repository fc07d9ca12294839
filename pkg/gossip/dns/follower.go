package dns

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// Config is what a Follower needs.
type Config struct {
	// Resolver looks names up. If it is nil the system's is used.
	Resolver *net.Resolver
	Logger   *slog.Logger
	// OnChange is called from Run whenever a group's Answer changes. It may call Set.
	OnChange func(group string, a Answer)
}

// Answer is where a group's URL leads.
type Answer struct {
	// ID is the last id that was seen Threshold times in a row, and "" until one
	// has been. A failed poll breaks the row, and never changes ID.
	ID string
	// Err is why the last poll failed, or "" if it did not.
	Err string
}

// Follower polls the URL of each group that follows DNS.
type Follower struct {
	client   *http.Client
	log      *slog.Logger
	onChange func(string, Answer)
	changed  chan struct{}

	mu     sync.Mutex         // guards wanted
	wanted map[string]*target // by group; a change of settings makes a new target
}

type settings struct {
	url               string
	interval, timeout time.Duration
	threshold         int
}

type target struct {
	group string
	settings
	tally *tally // belongs to Run, and lasts as long as the group is followed
}

// tally turns a group's polls into its Answer.
type tally struct {
	url    string // that the polls are of
	answer Answer
	last   string
	inARow int
}

type result struct {
	target *target
	polled Answer
}

// NewFollower returns a Follower that polls nothing until Run.
func NewFollower(c Config) *Follower {
	return &Follower{
		client:   newClient(c.Resolver),
		log:      cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
		onChange: c.OnChange,
		changed:  make(chan struct{}, 1),
		wanted:   map[string]*target{},
	}
}

// Set starts or changes the polling for a group. A nil spec stops it and forgets
// the Answer, and a new URL starts again from the zero Answer. Repeating a spec
// changes nothing. Set never waits, so an OnChange under way may end after it.
func (f *Follower) Set(group string, spec *v1alpha1.FollowDNS) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch old := f.wanted[group]; {
	case spec == nil:
		delete(f.wanted, group)
	case old == nil:
		f.wanted[group] = &target{group, settingsOf(spec), &tally{url: spec.URL}}
	case old.settings != settingsOf(spec):
		f.wanted[group] = &target{group, settingsOf(spec), old.tally}
	default:
		return
	}
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// settingsOf fills in the same defaults as the API server.
func settingsOf(spec *v1alpha1.FollowDNS) settings {
	s := settings{url: spec.URL, interval: 15 * time.Second, timeout: 5 * time.Second, threshold: 2}
	if spec.Interval != nil && spec.Interval.Duration > 0 {
		s.interval = spec.Interval.Duration
	}
	if spec.Timeout != nil && spec.Timeout.Duration > 0 {
		s.timeout = spec.Timeout.Duration
	}
	if spec.Threshold > 0 {
		s.threshold = int(spec.Threshold)
	}
	return s
}

// Run polls until ctx ends. It always returns nil, and may be called once.
func (f *Follower) Run(ctx context.Context) error {
	var pollers sync.WaitGroup
	defer pollers.Wait()
	running := map[*target]context.CancelFunc{}
	results := make(chan result)
	for {
		select {
		case <-ctx.Done():
			return nil
		case r := <-results:
			if ctx.Err() == nil && f.targets()[r.target.group] == r.target {
				f.report(r.target, r.target.tally.count(r.polled, r.target.threshold))
			}
		case <-f.changed:
			wanted := f.targets()
			for t, stop := range running {
				if wanted[t.group] != t {
					stop()
					delete(running, t)
				}
			}
			for _, t := range wanted {
				if running[t] != nil {
					continue
				}
				if t.tally.url != t.url {
					f.report(t, Answer{})
					*t.tally = tally{url: t.url}
				}
				polling, stop := context.WithCancel(ctx)
				running[t] = stop
				pollers.Go(func() { f.keepPolling(polling, t, results) })
			}
		}
	}
}

func (f *Follower) targets() map[string]*target {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.wanted)
}

func (f *Follower) keepPolling(ctx context.Context, t *target, results chan<- result) {
	for {
		next := time.After(t.interval)
		select {
		case results <- result{t, poll(ctx, f.client, t.url, t.timeout)}:
		case <-ctx.Done():
			return
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// count returns the Answer after one more poll.
func (t *tally) count(polled Answer, threshold int) Answer {
	if polled.ID != t.last {
		t.last, t.inARow = polled.ID, 0
	}
	t.inARow++
	if polled.Err == "" && t.inARow >= threshold {
		return polled
	}
	return Answer{ID: t.answer.ID, Err: polled.Err}
}

func (f *Follower) report(t *target, answer Answer) {
	if answer == t.tally.answer {
		return
	}
	t.tally.answer = answer
	if answer.Err != "" {
		f.log.Warn("Cannot tell where DNS leads", "group", t.group, "cause", answer.Err)
	} else if answer.ID != "" {
		f.log.Info("DNS leads to a cluster", "group", t.group, "id", answer.ID)
	}
	if f.onChange != nil {
		f.onChange(t.group, answer)
	}
}
