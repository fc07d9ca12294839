package agent

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/test/allocation"
	"github.com/baton-k8s/baton/test/meshtest"
	"github.com/baton-k8s/baton/test/network"
)

// These are memberlist's messages: a byte for the type, and then MessagePack.
const (
	nodeUS         = "\xa4Addr\xa4\x7f\x00\x00\x01\xabIncarnation\x01\xa4Port\x01\xa3Vsn\xa6\x01\x05\x02\x00\x00\x00"
	aliveMessage   = "\x04\x85\xa4Node\xa2us" + nodeUS
	suspectMessage = "\x03\x83\xa4From\xa2us\xabIncarnation\x01\xa4Node\xa2eu"
	pingMessage    = "\x00\x83\xa4Node\xa2eu\xa5SeqNo\x01\xaaSourceNode\xa2us"
	joinMessage    = "\x06\x83\xa4Join\xc3\xa5Nodes\x01\xacUserStateLen\x00\x86\xa4Name\xa2us\xa5State\x00" + nodeUS
)

// maxRequests is far more than a member sends to one peer in the seconds that one input takes.
const maxRequests = 500

// replyStatuses has each status that the mesh tells apart, and one that it does not.
var replyStatuses = []int{
	http.StatusOK, http.StatusServiceUnavailable, http.StatusConflict, http.StatusLocked, http.StatusUnprocessableEntity,
	http.StatusRequestEntityTooLarge, http.StatusTeapot,
}

// FuzzMesh runs the member eu, in memory and on a virtual clock, beside a peer us that has a valid certificate. The peer sends
// the same bytes as a call, a batch of state, the value of each key, a packet and a join, and replies with them to each request.
func FuzzMesh(f *testing.F) {
	const us = "us/111111111111"
	base := seat.Base{Term: 9, Holder: us, Sets: "eu/0a1b2c3d4e5f," + us, Since: 8}
	g := seat.Seat{Group: "g"}
	state := handover.State{
		Summary: handover.Summary{
			Phase: handover.Stopping, Base: base, Asks: true, Yields: true, Reported: true, MaxActive: 1, TTL: time.Second,
			Handover: handover.Handover{Since: 8, To: "eu", Cause: handover.CauseUnhealthy, Stopped: true},
		},
		Picks: []string{"eu"}, Health: placement.Health{Unhealthy: []string{"it is"}, Checks: []placement.Check{{Name: "c", Result: "Fail"}}},
		Workloads: []contract.Workload{{Key: "CronJob/n/c", Running: true, LastSlot: time.Unix(1_800_000_000, 0).UTC()}},
		History:   []handover.Move{{Number: 4, Term: 8, From: "eu", To: "us", Cause: handover.CauseUnhealthy}},
	}
	for _, seed := range [][]byte{
		encoded(f, seat.Request{From: us, Ops: []seat.Op{{Seat: g, Kind: seat.Vote, Term: 9, Sets: base.Sets}, {Seat: g, Kind: seat.Renew, Base: base, Hold: time.Second}}}),
		encoded(f, seat.Reply{From: us, Mark: seat.Mark{Run: 3, Writes: 6}, Answers: []seat.Answer{{Granted: true, Left: time.Second, Record: seat.Record{Term: 9, Holder: us, Base: base}}}}),
		encoded(f, state),
		encoded(f, member.Orders{{Action: order.Pause, Group: "g", Stamp: 1}}),
		encoded(f, member.Diagnostics{Expires: 1_800_000_000, Unreached: []member.Unreached{{Name: "eu", Cause: "no answer"}}}),
		encoded(f, member.SyncMessage{Replica: "two", Unrenewed: []seat.Seat{g}, Heard: []member.Heard{{From: "us", Key: "g", State: &state}}}),
		batchOf([]byte("digest"), fleetKey), []byte(aliveMessage), []byte(suspectMessage), []byte(pingMessage), []byte(joinMessage),
		[]byte("\x07\x01\x00\x01\x08"), nil,
		// Each of these joins declares far more than it holds.
		[]byte("\x06\x81\xa5Nodes\xce\x00\x10\x00\x00"), []byte("\x06\x81\xacUserStateLen\xce\x01\x40\x00\x00"), []byte("\x08\x81\xaaUserMsgLen\xce\x01\x40\x00\x00"),
	} {
		f.Add(seed, "7", "0.0", uint8(0))
	}
	f.Add(encoded(f, state), "", "", uint8(1))
	f.Add(encoded(f, state), "0", "1.2.3", uint8(0))
	f.Add([]byte("no"), "7", "1.1", uint8(2))

	dir := f.TempDir()
	identities := sync.OnceValues(func() (fuzzIdentities, error) { return newFuzzIdentities(dir) })
	f.Fuzz(func(t *testing.T, data []byte, session, holds string, reply uint8) {
		if !httpguts.ValidHeaderFieldValue(session+holds) || len(session+holds) > 1<<10 {
			t.Skip("HTTP refuses these headers before the mesh sees them")
		}
		// JSON's "{}," becomes a struct of some hundred bytes in a slice that grows, and the bytes are sent many times.
		allocation.AtMost(t, 16<<20+len(data)<<13, func() {
			synctest.Test(t, func(t *testing.T) {
				ids, err := identities() // The certificates must be made on the virtual clock.
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { time.Sleep(time.Minute) }) // The virtual clock must outlast the mesh's goroutines.
				converse(t, ids, data, http.Header{"Baton-Session": {session}, "Baton-Holds": {holds}}, replyStatuses[int(reply)%len(replyStatuses)])
			})
		})
	})
}

func converse(t *testing.T, ids fuzzIdentities, data []byte, session http.Header, replyStatus int) {
	var wires network.Memory
	stored := &faultyStore{}
	eu := startFuzzedMember(t, ids, wires.Host(ids.fleet.Spec.Members[0].Address), stored)
	host := wires.Host(ids.fleet.Spec.Members[1].Address)
	var requests atomic.Int32
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{ids.us}, CurvePreferences: []tls.CurveID{tls.X25519}}, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header()["Baton-Session"], w.Header()["Baton-Holds"] = session["Baton-Session"], session["Baton-Holds"]
			if requests.Add(1) > maxRequests {
				t.Errorf("eu has sent over %d requests, the last to %s", maxRequests, r.URL.Path)
				<-r.Context().Done() // A loop with no pause would keep the virtual clock from moving.
			}
			w.WriteHeader(replyStatus)
			_, _ = w.Write(data)
		}),
	}
	go func() { _ = server.ServeTLS(host, "", "") }()
	t.Cleanup(func() { _ = server.Close() })

	// connect returns a function that posts to eu with a certificate, and gives the status and the body of the reply.
	connect := func(cert tls.Certificate) func(from, path, kind string, body []byte) (int, []byte) {
		transport := &http.Transport{
			ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{Certificates: []tls.Certificate{cert}, CurvePreferences: []tls.CurveID{tls.X25519}, InsecureSkipVerify: true},
			DialContext: host.Dial,
		}
		t.Cleanup(transport.CloseIdleConnections)
		return func(from, path, kind string, body []byte) (int, []byte) {
			r := &http.Request{
				Method: http.MethodPost, URL: &url.URL{Scheme: "https", Host: ids.fleet.Spec.Members[0].Address, Path: path, RawQuery: "kind=" + kind},
				Header: session.Clone(), Body: io.NopCloser(bytes.NewReader(body)),
			}
			r.Header.Set("Baton-From", from)
			response, err := transport.RoundTrip(r)
			if err != nil {
				t.Fatalf("%s got no reply: %v", path, err)
			}
			defer response.Body.Close()
			reply, err := io.ReadAll(response.Body)
			if err != nil {
				t.Fatal(err)
			}
			return response.StatusCode, reply
		}
	}
	asPeer, asReplica := connect(ids.us), connect(ids.eu)

	if code, reply := asPeer("us", "/v1/call", seatCall, data); code == http.StatusOK {
		request, requestErr := member.Decode[seat.Request](data)
		answer, replyErr := member.Decode[seat.Reply](reply)
		if err := errors.Join(requestErr, replyErr); err != nil || request.From.Name() != "us" || len(answer.Answers) > len(request.Ops) {
			t.Fatalf("the call was answered %s: %v", reply, err)
		}
	}
	for _, path := range []string{"/v1/state", "/v1/packet", "/v1/join"} {
		asPeer("us", path, "", data)
	}
	asPeer("us", "/v1/state", "", batchOf(data, groupPrefix+"g", groupPrefix+"unknown", ordersKey, fleetKey, diagnosticsKey))
	if code, reply := asReplica("eu", "/v1/replica", syncCall, data); code == http.StatusOK {
		if _, err := member.Decode[member.SyncMessage](reply); err != nil {
			t.Fatalf("the other replica cannot read %s: %v", reply, err)
		}
	}
	if code, _ := asPeer("eu", "/v1/replica", syncCall, data); code != http.StatusForbidden {
		t.Fatalf("a message in another member's name got the status %d", code)
	}
	time.Sleep(2 * time.Second) // Meanwhile eu asks for votes, joins, probes and gossips.

	eu.mu.Lock()
	defer eu.mu.Unlock()
	eu.fleetSnapshot()
	for _, s := range append(eu.member.StatusesFromGossip(), eu.member.Group("g").Status()) {
		status.Group{Status: s}.FromGossip()
	}
	stored.mu.Lock()
	defer stored.mu.Unlock()
	if _, err := member.Decode[member.Document](stored.data); err != nil {
		t.Fatalf("eu could not start again from its store, %s: %v", stored.data, err)
	}
}

// startFuzzedMember runs eu with one group, which its policy places in eu.
func startFuzzedMember(t *testing.T, ids fuzzIdentities, host *network.Host, stored *faultyStore) Standalone {
	eu, err := NewStandalone(StandaloneConfig{
		Replica: "one", Store: stored, Now: func() clock.Time { return clock.Time(time.Now().UnixNano()) },
		Mesh: mesh.Config{IdentityDir: ids.dir, Listener: host, Dial: host.Dial, Logger: slog.New(slog.DiscardHandler)},
		OnWork: func(r *member.Replica, w member.Work) {
			for _, q := range w.Questions {
				r.SetPlacement(q, placement.Result{Active: []string{"eu"}}, nil)
			}
			for _, v := range w.Verdicts {
				r.SetReport(contract.Report{Group: v.Name, Seq: v.Seq})
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	eu.SetFleet(ids.fleet)
	eu.Update(func(r *member.Replica) {
		r.SetEnforcing(true)
		r.SetGroup(handover.Spec{Name: "g", MaxActive: 1, TTL: 3 * time.Second, Clusters: []handover.Cluster{{Name: "eu"}, {Name: "us"}}}, handover.StoredHistory{})
		r.SetHealth("g", placement.Health{})
	})
	go func() {
		if err := eu.Run(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	return eu
}

// fuzzIdentities are the Fleet of eu and us, their certificates, and the folder that holds eu's.
type fuzzIdentities struct {
	fleet  *v1alpha1.Fleet
	eu, us tls.Certificate
	dir    string
}

func newFuzzIdentities(dir string) (fuzzIdentities, error) {
	euCA, usCA := meshtest.NewCA("eu"), meshtest.NewCA("us")
	eu := euCA.Issue("eu")
	ids := fuzzIdentities{eu: eu.TLS(), us: usCA.Issue("us").TLS(), dir: dir, fleet: &v1alpha1.Fleet{}}
	ids.fleet.Spec.Members = []v1alpha1.Member{
		{Name: "eu", Address: "eu.example.com:7946", CABundle: euCA.Bundle()}, {Name: "us", Address: "us.example.com:7946", CABundle: usCA.Bundle()},
	}
	return ids, eu.Write(dir)
}

// batchOf returns a member's whole state in the mesh's format, with the same value under each key.
func batchOf(value []byte, keys ...string) []byte {
	batch := []byte{0, 100}
	for _, key := range keys {
		batch = slices.Concat(batch, []byte{byte(len(key))}, []byte(key), binary.AppendUvarint(nil, uint64(len(value))+1), value)
	}
	return batch
}

func encoded[T member.Message](t testing.TB, message T) []byte {
	data, err := member.Encode(message)
	if err == nil {
		_, err = member.Decode[T](data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}
