package guard

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/guard/server"
	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func listen(t testing.TB) *net.UDPConn {
	conn := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// serve returns the address of a server that lets payments run for an hour.
func serve(t testing.TB, key *ecdsa.PrivateKey) string {
	s, conn, until := server.New("eu"), listen(t), clock.Now().Add(time.Hour)
	s.SetKey(key)
	s.Set([]contract.Permit{
		{Group: "payments", TTL: time.Hour, Lease: contract.Lease{RunUntil: until, StopBy: until}, Claim: claim(7)},
		{Group: "parked", Reason: "the group is active in " + strings.Repeat("us, ", 500)},
	})
	s.SetReplicas([]string{"[2001:db8:aaaa:bbbb:cccc:dddd:eeee:1]:7948", "10.0.0.2:7948"})
	go func() { _ = s.Serve(t.Context(), conn) }()
	return conn.LocalAddr().String()
}

func ask(group string, key *ecdsa.PrivateKey, address string) reply {
	a := newClient(group, must(wire.ParseKey(must(wire.FormatKey(&key.PublicKey)))))
	a.ask([]string{address})
	r := <-a.replies
	_ = r.conn.Close()
	return r
}

func TestAnswers(t *testing.T) {
	key := newKey()
	address := serve(t, key)
	for group, want := range map[string]struct {
		runs   bool
		reason string
	}{"payments": {true, ""}, "parked": {false, "active in us"}, "absent": {false, "no such group"}, wire.RehearsalGroup: {true, ""}} {
		r := ask(group, key, address)
		if a := r.answer; r.err != nil || a.Run > 0 != want.runs || !strings.Contains(a.Reason, want.reason) || a.Cluster != "eu" || len(a.Replicas) != 2 {
			t.Errorf("%s: %+v, %v", group, a, r.err)
		}
	}
}

// relay stands between a guard and its server, and sends the guard what answers returns.
func relay(t *testing.T, server string, answers func(asked []byte, forward func([]byte) []byte) [][]byte) string {
	conn := listen(t)
	forward := func(asked []byte) []byte {
		upstream, buffer := must(net.Dial("udp", server)), make([]byte, wire.DatagramSize)
		defer upstream.Close()
		must(upstream.Write(asked))
		return buffer[:must(upstream.Read(buffer))]
	}
	go func() {
		buffer := make([]byte, wire.DatagramSize)
		if n, from, err := conn.ReadFromUDP(buffer); err == nil {
			for _, data := range answers(buffer[:n], forward) {
				_, _ = conn.WriteToUDP(data, from)
			}
		}
	}()
	return conn.LocalAddr().String()
}

func TestAFalseAnswerIsNotBelievedAndDoesNotHideTheTrueOne(t *testing.T) {
	key := newKey()
	server := serve(t, key)
	for name, forge := range map[string]func(asked []byte, forward func([]byte) []byte) []byte{
		"another key": func(asked []byte, _ func([]byte) []byte) []byte { return must(wire.Sign(newKey(), asked, pin(1))) },
		"a replay": func(_ []byte, forward func([]byte) []byte) []byte {
			return forward(wire.Question{Version: wire.Version, Nonce: "earlier", Group: "parked"}.Encode())
		},
		"another group's": func(asked []byte, forward func([]byte) []byte) []byte {
			q, _ := wire.DecodeQuestion(asked)
			q.Group = "payments"
			return forward(q.Encode())
		},
		"an altered one": func(asked []byte, forward func([]byte) []byte) []byte {
			return []byte(strings.Replace(string(forward(asked)), `"cluster"`, `"pinned":true,"cluster"`, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			alone := ask("parked", key, relay(t, server, func(asked []byte, forward func([]byte) []byte) [][]byte { return [][]byte{forge(asked, forward)} }))
			if !errors.Is(alone.err, wire.ErrBadSignature) {
				t.Errorf("the guard took %+v, %v", alone.answer, alone.err)
			}
			first := ask("parked", key, relay(t, server, func(asked []byte, forward func([]byte) []byte) [][]byte {
				return [][]byte{forge(asked, forward), forward(asked)}
			}))
			if a := first.answer; first.err != nil || a.Run != 0 || a.Pinned {
				t.Errorf("the guard took %+v, %v", a, first.err)
			}
		})
	}
}

// BenchmarkOneServerAndManyGuards has each guard ask once a second, from its own
// socket. The guards share the process, so the CPU figure covers both sides.
func BenchmarkOneServerAndManyGuards(b *testing.B) {
	for _, guards := range []int{500, 5000} {
		b.Run(fmt.Sprint(guards), func(b *testing.B) {
			key := newKey()
			address := serve(b, key)
			var mu sync.Mutex
			var all sync.WaitGroup
			missed, slowest, before := 0, time.Duration(0), cpuTime()
			for i := range guards {
				all.Go(func() {
					a := newClient("payments", &key.PublicKey)
					time.Sleep(QuestionInterval * time.Duration(i) / time.Duration(guards))
					for range b.N {
						a.ask([]string{address})
						r := <-a.replies
						a.recycle(r)
						took := clock.Now().Sub(r.asked)
						mu.Lock()
						if slowest = max(slowest, took); r.err != nil {
							missed++
						}
						mu.Unlock()
						time.Sleep(QuestionInterval - took)
					}
					a.recycle(reply{conn: a.preferred, err: net.ErrClosed})
				})
			}
			all.Wait()
			b.ReportMetric(100*float64(missed)/float64(guards*b.N), "%missed")
			b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
			b.ReportMetric(float64((cpuTime()-before).Microseconds())/float64(guards*b.N), "cpu-µs/question")
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
