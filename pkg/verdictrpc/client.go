package verdictrpc

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	requestTimeout = pollWait + 4*time.Second
	retryDelay     = 100 * time.Millisecond
)

// Change says what one answer from gossip changed.
type Change struct {
	// Groups were added, removed, or changed in more than their Lease.
	Groups []string
	// Leases are the groups whose Lease alone changed.
	Leases []string
	// Replica says that the result of Client.Replica or Client.Current changed.
	Replica bool
}

// Client holds the latest verdicts in memory and delivers reports. While
// gossip is away it keeps the verdicts that it has, and their leases run out.
type Client struct {
	url  string
	id   string
	http *http.Client
	log  *slog.Logger
	wake chan struct{} // says that unsent may have grown

	mu       sync.RWMutex // guards the rest
	epoch    string       // empty until the first synced answer
	revision uint64
	current  bool // the last poll got a synced answer
	replica  Replica
	groups   map[string]contract.Verdict
	reports  map[string]contract.Report
	unsent   map[string]struct{}
}

// NewClient returns a client of the Server at url. It learns nothing until Run.
func NewClient(url string, log *slog.Logger) *Client {
	return &Client{
		url: strings.TrimSuffix(url, "/"),
		id:  rand.Text(),
		// Its own transport, so that no proxy from the environment applies.
		http:    &http.Client{Transport: &http.Transport{}, Timeout: requestTimeout},
		log:     log,
		wake:    make(chan struct{}, 1),
		groups:  map[string]contract.Verdict{},
		reports: map[string]contract.Report{},
		unsent:  map[string]struct{}{},
	}
}

// Synced says whether the client has ever had a full set of verdicts.
func (c *Client) Synced() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.epoch != ""
}

// Current says whether a synced gossip answered the last poll.
func (c *Client) Current() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.current
}

// Replica returns what gossip last said of itself. Leader is false while gossip is away.
func (c *Client) Replica() Replica {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.replica
}

// Verdict returns a verdict, with its Lease on this process's clock.
// The caller must not change what it points to.
func (c *Client) Verdict(name string) (contract.Verdict, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	g, ok := c.groups[name]
	return g, ok
}

// Names returns the groups, sorted.
func (c *Client) Names() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.groups))
}

// Report queues r in place of the group's earlier report, unless it is the
// same or the group is unknown. It never blocks, and keeps r's slices.
func (c *Client) Report(r contract.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.groups[r.Group]; (known || r.Group == "") && !sameReport(c.reports[r.Group], r) {
		c.reports[r.Group] = r
		c.queue(r.Group)
	}
}

func (c *Client) queue(group string) {
	c.unsent[group] = struct{}{}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Run polls and reports until ctx ends. It calls onChange after each change
// has become visible, and does not poll meanwhile.
func (c *Client) Run(ctx context.Context, onChange func(Change)) {
	var sender sync.WaitGroup
	sender.Go(func() { c.send(ctx) })
	defer c.http.CloseIdleConnections()
	defer sender.Wait()

	for failing := false; ; {
		asked := clock.Now()
		a, err := c.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			c.log.Warn("gossip does not answer; keeping the last verdicts", "error", err)
		} else if err == nil && failing {
			c.log.Info("gossip answers")
		}
		failing = err != nil
		if change := c.apply(a, asked); change.Replica || len(change.Groups)+len(change.Leases) > 0 {
			onChange(change)
		}
		if failing {
			waitToRetry(ctx)
		}
	}
}

func (c *Client) poll(ctx context.Context) (answer, error) {
	c.mu.RLock()
	p := poll{header{wireVersion, c.epoch}, c.revision}
	c.mu.RUnlock()
	resp, err := post(ctx, c, pollPath, p)
	if err != nil {
		return answer{}, err
	}
	defer resp.Close()
	a, err := decode[answer](resp, maxAnswerBytes)
	if err != nil {
		return answer{}, err
	}
	return a, nil
}

func (c *Client) apply(a answer, asked clock.Time) Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.Epoch == "" {
		change := Change{Replica: c.current}
		c.current, c.replica.Leader = false, false
		return change
	}

	restarted := a.Epoch != c.epoch
	change := Change{Replica: restarted || !c.current || a.Replica != c.replica}
	c.epoch, c.revision, c.replica, c.current = a.Epoch, a.Revision, a.Replica, true
	if a.Names != nil {
		slices.Sort(*a.Names)
		for name := range c.groups {
			if _, kept := slices.BinarySearch(*a.Names, name); !kept {
				delete(c.groups, name)
				delete(c.reports, name)
				delete(c.unsent, name)
				change.Groups = append(change.Groups, name)
			}
		}
	}
	for _, d := range a.Deltas {
		c.groups[d.Name] = d.applyTo(c.groups[d.Name], asked)
		if d.Group == nil && d.Remote == nil {
			change.Leases = append(change.Leases, d.Name)
		} else {
			change.Groups = append(change.Groups, d.Name)
		}
	}
	if restarted {
		for name := range c.reports {
			c.queue(name)
		}
	}
	return change
}

func (d delta) applyTo(g contract.Verdict, asked clock.Time) contract.Verdict {
	remote := g.Remote
	if d.Group != nil {
		g = *d.Group
	}
	if d.Remote != nil {
		remote = append([]contract.Remote(nil), *d.Remote...)
	}
	g.Remote, g.Lease = remote, nil
	if d.Left != nil {
		g.Lease = &contract.Lease{RunUntil: clock.Deadline(asked, d.Left.Run), StopBy: clock.Deadline(asked, d.Left.Stop)}
	}
	return g
}

func (c *Client) send(ctx context.Context) {
	failing := false
	for serial := uint64(1); ; serial++ {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		c.mu.Lock()
		b := batch{header: header{wireVersion, c.epoch}, Client: c.id, Serial: serial}
		for name := range c.unsent {
			b.Reports = append(b.Reports, c.reports[name])
		}
		clear(c.unsent)
		c.mu.Unlock()
		if len(b.Reports) == 0 {
			continue
		}

		resp, err := post(ctx, c, reportPath, b)
		if err == nil {
			_ = resp.Close()
			failing = false
			continue
		}
		if !failing && ctx.Err() == nil {
			c.log.Warn("gossip does not take reports; retrying", "error", err)
		}
		failing = true
		c.mu.Lock()
		for _, r := range b.Reports {
			if _, kept := c.reports[r.Group]; kept {
				c.queue(r.Group)
			}
		}
		c.mu.Unlock()
		waitToRetry(ctx)
	}
}

func post[T poll | batch](ctx context.Context, c *Client, path string, msg T) (io.ReadCloser, error) {
	data, err := json.Marshal(msg)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		cause, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
		return nil, fmt.Errorf("%s: %s", resp.Status, bytes.TrimSpace(cause))
	}
	return resp.Body, nil
}

func waitToRetry(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryDelay):
	}
}
