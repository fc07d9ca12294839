package mesh

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A refusalReason is a value of the reason label of baton_mesh_refused_total.
type refusalReason string

const (
	reasonNoCertificate  refusalReason = "no_certificate"
	reasonBadCertificate refusalReason = "bad_certificate"
	reasonUnknownMember  refusalReason = "unknown_member"
	reasonWrongCA        refusalReason = "wrong_ca"
	reasonWrongMember    refusalReason = "wrong_member"
	reasonWrongSender    refusalReason = "wrong_sender"
	reasonVersion        refusalReason = "version"
	reasonTooLarge       refusalReason = "too_large"
	reasonMalformed      refusalReason = "malformed"
)

const (
	// These are the values of the queue label of baton_mesh_dropped_total.
	queuePacketsIn  = "packets_in"
	queuePacketsOut = "packets_out"
	queueRequests   = "requests"
)

// logInterval is the least time between two log lines of one kind.
const logInterval = 10 * time.Second

// A refusal is an error that says why a connection or a message was refused.
type refusal struct {
	reason refusalReason
	error
}

func badMessage(err error) *refusal {
	if errors.Is(err, ErrTooLarge) {
		return &refusal{reasonTooLarge, err}
	}
	return &refusal{reasonMalformed, err}
}

// metrics counts and logs what goes wrong, and is the mesh's Prometheus collector.
type metrics struct {
	mesh              *Mesh
	refused, dropped  *prometheus.CounterVec
	reachable, expiry *prometheus.Desc

	mu     sync.Mutex
	logged map[string]time.Time // by kind of line; an unauthenticated client cannot add kinds
}

func newMetrics(m *Mesh) *metrics {
	x := &metrics{
		mesh: m, logged: map[string]time.Time{},
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_mesh_refused_total", Help: "Connections and messages that were refused.",
		}, []string{"reason"}),
		dropped: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_mesh_dropped_total", Help: "Messages that were dropped because a queue was full.",
		}, []string{"queue"}),
		reachable: prometheus.NewDesc("baton_mesh_peer_reachable",
			"Whether this replica's latest direct contact with a member succeeded.", []string{"peer"}, nil),
		expiry: prometheus.NewDesc("baton_mesh_certificate_expiry_timestamp_seconds",
			"When this member's certificate, and the last of the CAs pinned for it, expire.", []string{"certificate"}, nil),
	}
	for _, r := range []refusalReason{
		reasonNoCertificate, reasonBadCertificate, reasonUnknownMember, reasonWrongCA, reasonWrongMember,
		reasonWrongSender, reasonVersion, reasonTooLarge, reasonMalformed,
	} {
		x.refused.WithLabelValues(string(r))
	}
	for _, queue := range []string{queuePacketsIn, queuePacketsOut, queueRequests} {
		x.dropped.WithLabelValues(queue)
	}
	return x
}

func (x *metrics) Describe(ch chan<- *prometheus.Desc) {
	x.refused.Describe(ch)
	x.dropped.Describe(ch)
	ch <- x.reachable
	ch <- x.expiry
}

func (x *metrics) Collect(ch chan<- prometheus.Metric) {
	x.refused.Collect(ch)
	x.dropped.Collect(ch)
	for name, r := range x.mesh.Reachability() {
		value := 0.0
		if r.OK {
			value = 1
		}
		ch <- prometheus.MustNewConstMetric(x.reachable, prometheus.GaugeValue, value, name)
	}
	t := x.mesh.trustStore.Load()
	ch <- prometheus.MustNewConstMetric(x.expiry, prometheus.GaugeValue, float64(t.own.Chain[0].NotAfter.Unix()), "member")
	var last int64
	for _, ca := range t.cas[t.own.Name] {
		last = max(last, ca.NotAfter.Unix())
	}
	if last != 0 {
		ch <- prometheus.MustNewConstMetric(x.expiry, prometheus.GaugeValue, float64(last), "ca")
	}
}

// refuse counts and logs a refusal, and returns it.
func (x *metrics) refuse(from string, r *refusal) error {
	x.refused.WithLabelValues(string(r.reason)).Inc()
	x.warn("refused "+string(r.reason), "refused mesh traffic", "reason", r.reason, "from", from, "error", r.error)
	return r
}

func (x *metrics) drop(queue string) { x.dropped.WithLabelValues(queue).Inc() }

func (x *metrics) warn(kind, msg string, args ...any) {
	if x.mayLog(kind) {
		x.mesh.log.Warn(msg, args...)
	}
}

// mayLog reports whether a line of this kind may be logged now, and if so counts it as logged.
func (x *metrics) mayLog(kind string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if time.Since(x.logged[kind]) < logInterval {
		return false
	}
	x.logged[kind] = time.Now()
	return true
}

// libraryLog receives the logs of memberlist and net/http. They repeat what the mesh reports itself, with no
// rate limit, so everything but a handler's panic is logged at debug level.
type libraryLog struct{ log *slog.Logger }

func (l libraryLog) Write(line []byte) (int, error) {
	level := slog.LevelDebug
	if bytes.HasPrefix(line, []byte("http2: panic")) {
		level = slog.LevelError
	}
	l.log.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}
