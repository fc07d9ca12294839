package reconcile

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// A database's position is read at each positionInterval, within positionTimeout.
	positionInterval = time.Second
	positionTimeout  = 2 * time.Second
	maxPositionPage  = 1 << 20
)

// newPositionClient returns a client that asks pods directly and sends no credentials. Like a kubelet's probe it does not verify them,
// as their CA is in a Secret. The rule applies because whoever writes a pod's status chooses its address.
func newPositionClient(rule egress.Rule) *http.Client {
	return &http.Client{
		Timeout:       positionTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:     (&net.Dialer{Control: rule.Control}).DialContext,
			IdleConnTimeout: time.Minute, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // See above.
		},
	}
}

// A reading is the last position of a database, and when to read the next.
type reading struct {
	contract.Position

	next time.Time
}

// takeDatabases moves the databases out of the members, as nothing that is done to workloads applies to them.
func (p *pass) takeDatabases() {
	isDatabase := func(m member) bool { return m.Database != nil }
	for _, m := range p.members {
		if isDatabase(m) {
			p.allDatabases = append(p.allDatabases, m)
		}
	}
	p.members = slices.DeleteFunc(p.members, isDatabase)
	for _, m := range p.allDatabases {
		if rules := p.desired.Verdict.Rules; p.desired.AllowsNamespace(m.Object) && !rules.Observe && !rules.Shared {
			p.databases = append(p.databases, m)
		}
	}
	for _, m := range p.databases[:min(len(p.databases), contract.MaxDatabases)] {
		p.desired.Databases = append(p.desired.Databases, m.Database.Report(m.Key))
	}
}

// reconcileDatabase gives a database its role. The write skips admission, which only holds the fields to what is recorded.
func (p *pass) reconcileDatabase(m member) {
	w, desired, o := p.cfg.Writer, p.desired, m.Object
	decide := func(live *workload.Object) workload.Decision {
		if live.Group != o.Group || live.UID != o.UID {
			return workload.Decision{Value: live.Value, Saved: live.Saved}
		}
		return desired.DecideRole(live)
	}
	if decide(o).Changes(o) {
		p.start(task{key: o.Key, semaphore: p.stops, do: func(ctx context.Context) error { return w.Rewrite(ctx, o, decide) }})
		if p.fenceIsRefused(m) {
			p.deleteDatabasePods(m)
		}
	} else if o.OwnsFields {
		p.start(task{key: o.Key, semaphore: p.starts, do: func(ctx context.Context) error { return w.Disown(ctx, o) }})
	}
}

// fenceIsRefused reports whether a database must be fenced and is not, because the cluster refuses that write.
func (p *pass) fenceIsRefused(m member) bool {
	if f := p.failures[m.Key]; f == nil || !kube.IsRefused(f.err) || m.Database.Record.Unfenced != nil {
		return false
	}
	change := p.desired.DecideRole(m.Object).Role
	return change != nil && change.Fenced
}

// deleteDatabasePods stands in for a fence. The grace ends with the lease, so a pod that the operator makes later gets the least.
// A pod that is terminating already is left alone, as a kubelet never shortens a termination that has begun.
func (p *pass) deleteDatabasePods(m member) {
	lease := cmp.Or(p.desired.Verdict.Lease, &contract.Lease{})
	for _, pod := range m.LivePods {
		if !pod.Terminating() {
			p.start(p.deleteTask(pod, lease))
		}
	}
}

func (p *pass) databaseStage(m member) contract.StageReport {
	why := p.desired.WhyNotDone(m.Object)
	if f := p.failures[m.Key]; why != "" && f.needsAttention() {
		why = "it cannot be changed: " + f.err.Error()
	}
	if len(p.databases) > contract.MaxDatabases {
		why = tooManyDatabases
	}
	if why == "" {
		return contract.StageReport{Stage: m.Stage(), Done: true}
	}
	return contract.StageReport{Stage: m.Stage(), Waiting: brief(m.Key + ": " + why)}
}

var tooManyDatabases = fmt.Sprintf("a group may have at most %d databases; split it", contract.MaxDatabases)

// databaseProblem returns what is most wrong with a database, if anything is.
func (p *pass) databaseProblem(m member) (reason, message string) {
	switch f := p.failures[m.Key]; {
	case !p.desired.AllowsNamespace(m.Object):
		return "NamespaceNotAllowed", "its namespace is not in spec.namespaces, so its role is left alone"
	case p.desired.Verdict.Rules.Shared:
		return "CannotChangeRole", "a database needs a group with maxActive 1 in a Fleet, so its role is left alone"
	case len(p.databases) > contract.MaxDatabases:
		return "CannotChangeRole", tooManyDatabases
	case m.Database.Fault != "":
		return "CannotChangeRole", m.Database.Fault
	case p.fenceIsRefused(m):
		return "CannotChangeRole", f.err.Error() + "; Baton deletes its pods until it can fence it"
	case f.needsAttention():
		return "CannotChangeRole", f.err.Error()
	case m.Settings.Fault != "":
		return "BadAnnotation", m.Settings.Fault
	}
	return "", ""
}

// positions returns the latest reading of each database, and starts those that are due.
func (p *pass) positions() (positions []contract.Position) {
	g, readings := p.group, map[string]*reading{}
	for _, m := range p.databases[:len(p.desired.Databases)] {
		if m.Kind.Roles.Position == nil {
			continue
		}
		r := cmp.Or(g.readings[m.Key], &reading{Position: contract.Position{Key: m.Key}})
		readings[m.Key], positions = r, append(positions, r.Position)
		if p.WaitsFor(r.next) {
			continue
		}
		var latest contract.Position
		p.start(task{
			key: "position " + m.Key, semaphore: p.reads,
			do: func(ctx context.Context) error { latest = readPosition(ctx, p.positionClient, m); return ctx.Err() },
			done: func() {
				if r.next = time.Now().Add(positionInterval); r.Error == "" || latest.Error == "" { // The first cause stands, so that status does not churn.
					r.Position = latest
				}
			},
		})
	}
	g.readings = readings
	return positions
}

func readPosition(ctx context.Context, client *http.Client, m member) contract.Position {
	spec, at := m.Kind.Roles.Position, time.Now().Round(0).UTC()
	failed := func(err error) contract.Position { return contract.Position{Key: m.Key, Error: brief(err.Error())} }
	selector := labels.SelectorFromSet(spec.PodLabels)
	i := slices.IndexFunc(m.LivePods, func(pod *cache.Pod) bool {
		return pod.IP != "" && !pod.Terminating() && selector.Matches(labels.Set(pod.Labels))
	})
	if i < 0 {
		return failed(fmt.Errorf("it has no running pod with the labels %q", selector))
	}
	page := url.URL{Scheme: spec.Scheme, Host: net.JoinHostPort(m.LivePods[i].IP, strconv.Itoa(int(spec.Port))), Path: spec.Path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), http.NoBody)
	if err != nil {
		return failed(err)
	}
	response, err := client.Do(request)
	if refused, ok := errors.AsType[egress.RefusedError](err); ok {
		return failed(fmt.Errorf("its pod has the address %s: %w", m.LivePods[i].IP, refused))
	} else if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPositionPage))
	if err != nil {
		return failed(err)
	}
	offset, primary, err := m.Kind.Roles.ReadPosition(body)
	if err != nil {
		return failed(err)
	}
	return contract.Position{Key: m.Key, At: at, Offset: offset, Primary: primary}
}
