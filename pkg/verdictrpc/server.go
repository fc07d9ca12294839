package verdictrpc

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"

	"github.com/baton-k8s/baton/pkg/clock"
)

// betweenPolls is how long after an answer a client still counts as polling.
const betweenPolls = time.Second

// Server publishes verdicts and receives reports. It does not authenticate,
// so serve it on loopback only. No method blocks on a client.
type Server struct {
	mux   *http.ServeMux
	epoch string

	// reportMu orders the calls of onReport, and guards client and serial.
	reportMu sync.Mutex
	onReport func([]contract.Report)
	client   string
	serial   uint64

	mu       sync.Mutex // guards the rest
	synced   bool
	replica  Replica
	groups   map[string]*entry
	revision uint64
	removed  uint64        // the revision of the last removal
	changed  chan struct{} // closed at the next revision; nil while nobody waits
	polls    int
	answered time.Time
}

// entry is a group and the revisions at which it and its large parts last changed.
type entry struct {
	group                 contract.Verdict
	changed, body, remote uint64
}

// NewServer returns a server with no groups. onReport gets the reports that
// changed, one call at a time, and may call the server's methods.
func NewServer(onReport func([]contract.Report)) *Server {
	s := &Server{mux: http.NewServeMux(), epoch: rand.Text(), onReport: onReport, groups: map[string]*entry{}}
	s.mux.HandleFunc("POST "+pollPath, s.servePoll)
	s.mux.HandleFunc("POST "+reportPath, s.serveReport)
	return s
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

// Set publishes a verdict, with its Lease on this process's clock. Only the
// parts that changed travel. The server keeps g's slices, so the caller must
// not change them afterwards; passing the same ones again costs nothing.
func (s *Server) Set(g contract.Verdict) {
	if g.Lease != nil {
		g.Lease = new(*g.Lease)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, known := s.groups[g.Name]
	if !known {
		e = &entry{}
		s.groups[g.Name] = e
	}
	newBody := !known || !sameBody(e.group, g)
	newRemote := !known || !sameRemote(e.group.Remote, g.Remote)
	if newBody || newRemote || !sameLease(e.group.Lease, g.Lease) {
		e.changed = s.advance()
	}
	if newBody {
		e.body = e.changed
	}
	if newRemote {
		e.remote = e.changed
	}
	e.group = g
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
	if !s.synced {
		s.synced = true
		s.advance()
	}
}

// Connected says whether a client is polling.
func (s *Server) Connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls > 0 || time.Since(s.answered) < betweenPolls
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

func (s *Server) advance() uint64 {
	s.revision++
	if s.synced && s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	return s.revision
}

func (s *Server) servePoll(w http.ResponseWriter, r *http.Request) {
	arrived := clock.Now()
	p, err := decode[poll](r.Body, maxPollBytes)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if p.Epoch != s.epoch {
		p.Revision = 0
	}

	s.mu.Lock()
	if !s.synced || p.Revision == s.revision {
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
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

	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(a) // A client that misses the answer asks again.
}

func (s *Server) changesSince(revision uint64, arrived clock.Time) answer {
	if !s.synced {
		return answer{header: header{Version: wireVersion}}
	}
	a := answer{header: header{wireVersion, s.epoch}, Revision: s.revision, Replica: s.replica}
	if revision == 0 || s.removed > revision {
		a.Names = new(slices.AppendSeq([]string{}, maps.Keys(s.groups)))
	}
	for name, e := range s.groups {
		if e.changed <= revision {
			continue
		}
		d := delta{Name: name}
		if e.body > revision {
			d.Group = withoutLeaseAndRemote(e.group)
		}
		if e.remote > revision {
			d.Remote = new(append([]contract.Remote{}, e.group.Remote...))
		}
		if l := e.group.Lease; l != nil {
			d.Left = &timeLeft{Run: l.RunUntil.Sub(arrived), Stop: l.StopBy.Sub(arrived)}
		}
		a.Deltas = append(a.Deltas, d)
	}
	return a
}

func (s *Server) serveReport(w http.ResponseWriter, r *http.Request) {
	b, err := decode[batch](r.Body, maxReportBytes)
	if err != nil {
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
