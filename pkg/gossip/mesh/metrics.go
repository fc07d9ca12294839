package mesh

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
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

var (
	reachableDesc = prometheus.NewDesc("baton_mesh_peer_reachable",
		"Whether this replica's latest direct contact with a member succeeded.", []string{"peer"}, nil)
	expiryDesc = prometheus.NewDesc("baton_mesh_certificate_expiry_timestamp_seconds",
		"When this member's certificate, and the last of the CAs pinned for it, expire.", []string{"certificate"}, nil)
)

func (m *Mesh) makeCounters() {
	m.refused = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "baton_mesh_refused_total", Help: "Connections and messages that were refused.",
	}, []string{"reason"})
	m.dropped = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "baton_mesh_dropped_total", Help: "Messages that were dropped because a queue was full.",
	}, []string{"queue"})
	for _, r := range []refusalReason{
		reasonNoCertificate, reasonBadCertificate, reasonUnknownMember, reasonWrongCA, reasonWrongMember,
		reasonWrongSender, reasonVersion, reasonTooLarge, reasonMalformed,
	} {
		m.refused.WithLabelValues(string(r))
	}
	for _, queue := range []string{queuePacketsIn, queuePacketsOut, queueRequests} {
		m.dropped.WithLabelValues(queue)
	}
}

func (m *Mesh) collect(ch chan<- prometheus.Metric) {
	m.refused.Collect(ch)
	m.dropped.Collect(ch)
	for name, r := range m.Reachability() {
		value := 0.0
		if r.OK {
			value = 1
		}
		ch <- prometheus.MustNewConstMetric(reachableDesc, prometheus.GaugeValue, value, name)
	}
	ch <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(m.CertificateExpiry().Unix()), "member")
	var last int64
	for _, ca := range m.trustStore.Load().cas[m.name] {
		last = max(last, ca.NotAfter.Unix())
	}
	if last != 0 {
		ch <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(last), "ca")
	}
}

// refuse counts and logs a refusal, and returns it.
func (m *Mesh) refuse(from string, r *refusal) error {
	m.refused.WithLabelValues(string(r.reason)).Inc()
	m.logRarely("refused "+string(r.reason), slog.LevelWarn, "refused mesh traffic", "reason", r.reason, "from", from, "error", r.error)
	return r
}

// logRarely logs a line, unless one of its kind was logged within logInterval.
func (m *Mesh) logRarely(kind string, level slog.Level, msg string, args ...any) {
	last, _ := m.loggedAt.Load(kind)
	if at, _ := last.(time.Time); time.Since(at) >= logInterval {
		m.loggedAt.Store(kind, time.Now())
		m.log.Log(m.ctx, level, msg, args...)
	}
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
