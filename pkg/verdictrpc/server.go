package verdictrpc

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

// betweenPolls is how long after an answer a client still counts as polling.
const betweenPolls = time.Second

// Server publishes verdicts and receives reports. It does not authenticate,
// so serve it on loopback only. No method blocks on a client.
type Server struct {
	// ValidatePolicy says what is wrong with a policy's Rego. Set it before serving.
	ValidatePolicy func(ctx context.Context, rego string) error

	epoch string

	// reportMu orders the calls of onReport, and guards client and serial.
	reportMu sync.Mutex
	onReport func([]contract.Report)
	client   string
	serial   uint64

	mu       sync.Mutex // guards the rest
	synced   bool
	replica  Replica
	groups   map[string]entry
	revision uint64
	removed  uint64        // the revision of the last removal
	changed  chan struct{} // closed and replaced at each revision, once synced
	polls    int
	answered time.Time
}

type entry struct {
	verdict *contract.Verdict // without its Lease
	lease   *contract.Lease
	// changed is the revision at which either last changed, and verdictChanged that at which verdict did.
	changed, verdictChanged uint64
}

// NewServer returns a server with no groups. onReport gets the reports that
// changed, one call at a time, and may call the server's methods.
func NewServer(onReport func([]contract.Report)) *Server {
	return &Server{epoch: rand.Text(), onReport: onReport, groups: map[string]entry{}, changed: make(chan struct{})}
}

// SetReplica publishes who this replica is.
func (s *Server) SetReplica(r Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r != s.replica {
		s.replica = r
		s.advance()
	}
}

// Set publishes a verdict, with its Lease on this process's clock. The server keeps v's slices, so the
// caller must not change them afterwards; passing the same ones again costs nothing.
func (s *Server) Set(v contract.Verdict) {
	var lease *contract.Lease
	if v.Lease != nil {
		lease, v.Lease = new(*v.Lease), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.groups[v.Name]
	if !reflect.DeepEqual(e.verdict, &v) {
		e.changed = s.advance()
		e.verdictChanged = e.changed
	} else if !ptr.Equal(e.lease, lease) {
		e.changed = s.advance()
	}
	e.verdict, e.lease = &v, lease
	s.groups[v.Name] = e
}

// Remove withdraws a verdict, which makes the group unknown to the enforcers.
func (s *Server) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.groups[name]; ok {
		delete(s.groups, name)
		s.removed = s.advance()
	}
}

// MarkSynced says that every group has been Set. Until then clients learn
// nothing, and keep what an earlier process told them.
func (s *Server) MarkSynced() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced = true
	s.advance()
}

// Connected says whether a client is polling.
func (s *Server) Connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls > 0 || time.Since(s.answered) < betweenPolls
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method + " " + r.URL.Path {
	case "POST " + pollPath:
		s.servePoll(w, r)
	case "POST " + reportPath:
		s.serveReport(w, r)
	case "POST " + validatePath:
		s.serveValidate(w, r)
	default:
		http.Error(w, "this build speaks wire version 1: run gossip and webhook from one image", http.StatusNotFound)
	}
}

func (s *Server) advance() uint64 {
	s.revision++
	if s.synced {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	return s.revision
}

func (s *Server) servePoll(w http.ResponseWriter, r *http.Request) {
	arrived := clock.Now()
	var p position
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxPollBytes)).Decode(&p); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if p.Epoch != s.epoch {
		p.Revision = 0
	}

	s.mu.Lock()
	if !s.synced || p.Revision == s.revision {
		changed := s.changed
		s.polls++
		s.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(pollWait):
		case <-r.Context().Done():
		}
		s.mu.Lock()
		s.polls--
	}
	if r.Context().Err() == nil {
		s.answered = time.Now()
	}
	a := s.changesSince(p.Revision, arrived)
	s.mu.Unlock()

	_ = json.NewEncoder(w).Encode(a) // A client that misses the answer asks again.
}

func (s *Server) changesSince(revision uint64, arrived clock.Time) answer {
	if !s.synced {
		return answer{}
	}
	a := answer{position: position{s.epoch, s.revision}, Replica: s.replica}
	if revision == 0 || s.removed > revision {
		a.Names = slices.AppendSeq([]string{}, maps.Keys(s.groups))
	}
	for name, e := range s.groups {
		if e.changed <= revision {
			continue
		}
		d := delta{Name: name}
		if e.verdictChanged > revision {
			d.Verdict = e.verdict
		}
		if l := e.lease; l != nil {
			d.Left = &timeLeft{Run: l.RunUntil.Sub(arrived), Stop: l.StopBy.Sub(arrived)}
		}
		a.Deltas = append(a.Deltas, d)
	}
	return a
}

func (s *Server) serveReport(w http.ResponseWriter, r *http.Request) {
	var b batch
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReportBytes)).Decode(&b); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if b.Epoch != s.epoch {
		http.Error(w, "these reports answer an earlier gossip process", http.StatusConflict)
		return
	}
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	if b.Client != s.client || b.Serial > s.serial {
		s.client, s.serial = b.Client, b.Serial
		s.onReport(b.Reports)
	}
}
