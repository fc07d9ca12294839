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
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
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
	wake chan struct{} // says that there may be reports to send

	mu       sync.RWMutex // guards the rest
	position position     // zero until the first synced answer
	current  bool         // the last poll got a synced answer
	replica  Replica
	groups   map[string]contract.Verdict
	reports  map[string]report
	serial   uint64 // that of the latest report
}

type report struct {
	contract.Report
	serial uint64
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
		reports: map[string]report{},
	}
}

// Synced says whether the client has ever had a full set of verdicts.
func (c *Client) Synced() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.position.Epoch != ""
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
	if _, known := c.groups[r.Group]; (known || r.Group == "") && !reflect.DeepEqual(c.reports[r.Group].Report, r) {
		c.serial++
		c.reports[r.Group] = report{r, c.serial}
		c.wakeSender()
	}
}

func (c *Client) wakeSender() {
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
		var a answer
		asked := clock.Now()
		err := c.post(ctx, pollPath, c.position, &a) // Only this goroutine writes position.
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			c.log.Warn("gossip does not answer; keeping the last verdicts", "error", err)
		} else if err == nil && failing {
			c.log.Info("gossip answers")
		}
		if failing = err != nil; failing {
			a = answer{}
		}
		if change := c.apply(a, asked); change.Replica || len(change.Groups)+len(change.Leases) > 0 {
			onChange(change)
		}
		if failing {
			time.Sleep(retryDelay)
		}
	}
}

func (c *Client) apply(a answer, asked clock.Time) Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.Epoch == "" {
		change := Change{Replica: c.current}
		c.current, c.replica.Leader = false, false
		return change
	}

	restarted := a.Epoch != c.position.Epoch
	change := Change{Replica: restarted || !c.current || a.Replica != c.replica}
	c.position, c.replica, c.current = a.position, a.Replica, true
	if a.Names != nil {
		slices.Sort(a.Names)
		for name := range c.groups {
			if _, kept := slices.BinarySearch(a.Names, name); !kept {
				delete(c.groups, name)
				delete(c.reports, name)
				change.Groups = append(change.Groups, name)
			}
		}
	}
	for _, d := range a.Deltas {
		v := c.groups[d.Name]
		if d.Verdict == nil {
			v.Lease, change.Leases = nil, append(change.Leases, d.Name)
		} else {
			v, change.Groups = *d.Verdict, append(change.Groups, d.Name)
		}
		if d.Left != nil {
			v.Lease = &contract.Lease{RunUntil: clock.Deadline(asked, d.Left.Run), StopBy: clock.Deadline(asked, d.Left.Stop)}
		}
		c.groups[d.Name] = v
	}
	if restarted {
		c.wakeSender()
	}
	return change
}

// send posts the reports that are newer than the last batch that this gossip process took.
func (c *Client) send(ctx context.Context) {
	var taken batch
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		c.mu.RLock()
		b := batch{Epoch: c.position.Epoch, Client: c.id, Serial: c.serial}
		for _, r := range c.reports {
			if r.serial > taken.Serial || b.Epoch != taken.Epoch {
				b.Reports = append(b.Reports, r.Report)
			}
		}
		c.mu.RUnlock()
		if len(b.Reports) == 0 {
			continue
		}

		err := c.post(ctx, reportPath, b, nil)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("gossip does not take reports; retrying", "error", err)
		}
		if failing = err != nil; failing {
			c.wakeSender()
			time.Sleep(retryDelay)
		} else {
			taken = b
		}
	}
}

// post sends a message, and reads the reply into a unless that is nil.
func (c *Client) post(ctx context.Context, path string, msg any, a *answer) error {
	return exchange(ctx, c.http, c.url+path, msg, a)
}

func exchange[Answer any](ctx context.Context, client *http.Client, url string, msg any, a *Answer) error {
	data, err := json.Marshal(msg)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswerBytes))
	switch {
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %.512s", resp.Status, bytes.TrimSpace(data))
	case err != nil || a == nil:
		return err
	}
	return json.Unmarshal(data, a)
}
