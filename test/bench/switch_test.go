package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// BenchmarkSwitch times planned handovers, each after a bare run of the steps that the protocol needs.
func BenchmarkSwitch(b *testing.B) {
	const group = "shop"
	s := newFleet(b)
	s.addGroups([]string{group})
	app := application(group, 0, groupLabels(group))
	app.Spec.Template.Annotations = map[string]string{controlplane.AnnotationStopSeconds: "1"}
	for _, c := range s.Clusters() {
		s.must(c.Client.Create(s.ctx, app.DeepCopy()))
	}
	steps := s.bareHandover()

	var took, bare []time.Duration
	for turn := range repeats(60) {
		from := s.Clusters()[turn%2]
		to := s.other(from)
		s.must(from.AwaitPods(s.ctx, group, 1))
		s.awaitActiveIn(from, group)
		s.awaitKnown(to, group, 1)
		time.Sleep(500 * time.Millisecond) // The last move's writes end.
		began := time.Now()
		s.must(steps())
		bare = append(bare, time.Since(began))

		gone, written := s.expect(from, group, podGone, 1), s.expect(to, group, restored, 1)
		s.orderSwitch(group, to)
		gap := last(written()).Sub(last(gone()))
		if took = append(took, gap); gap < 0 {
			b.Fatalf("%s was restored %s before the last pod had gone from %s", to.Name, -gap, from.Name)
		}
	}
	record(b, within("Planned switch, last pod gone to replicas written, p95", "ms", ms(percentile(took, 95)), ms(percentile(bare, 95)), 2))
}

// bareHandover returns the requests that must follow one another in a handover, with nothing decided between them.
func (s fleet) bareHandover() func() error {
	s.addNoopWebhook(s.us)
	s.deploy(s.us, []string{plainNamespace}, 0, 1, baselineLabels)
	s.must(s.eu.ApplyYAML(s.ctx, namespaceYAML(plainNamespace)))
	old, next := s.bareClient(s.eu), s.bareClient(s.us)
	store := func(api kubernetes.Interface) func() error {
		configMaps := api.CoreV1().ConfigMaps(plainNamespace)
		current, err := configMaps.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "store"}}, metav1.CreateOptions{})
		s.must(err)
		return func() (err error) {
			current.Data = map[string]string{"votes": strings.Repeat(current.ResourceVersion, 200)}
			current, err = configMaps.Update(s.ctx, current, metav1.UpdateOptions{})
			return err
		}
	}
	oldStores, nextStores := store(old), store(next)

	voter := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	voter.EnableHTTP2 = true
	voter.StartTLS()
	s.b.Cleanup(voter.Close)
	hop := s.relay(host.Port(netip.MustParseAddrPort(voter.Listener.Addr().String()).Port()))
	call := func() error {
		request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, "https://"+hop.Addr(), strings.NewReader(strings.Repeat(" ", 500)))
		if err != nil {
			return err
		}
		response, err := voter.Client().Do(request)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		return errors.Join(err, response.Body.Close())
	}
	failed := func(_ any, err error) error { return err }
	all, releases := metav1.ListOptions{}, 0
	return func() error {
		releases++
		return errors.Join(
			// The proof reads owners before what they own.
			failed(old.AppsV1().Deployments(plainNamespace).List(s.ctx, all)),
			failed(old.AppsV1().ReplicaSets(plainNamespace).List(s.ctx, all)),
			failed(old.CoreV1().Pods(plainNamespace).List(s.ctx, all)),
			call(), nextStores(), // the release of the seat
			call(),                            // the probe of the voters
			call(), oldStores(), nextStores(), // the vote, and the win
			call(), oldStores(), // the first renewal
			failed(next.AppsV1().Deployments(plainNamespace).Patch(s.ctx, "service-0", types.MergePatchType,
				fmt.Appendf(nil, `{"spec":{"minReadySeconds":%d}}`, releases), metav1.PatchOptions{})),
		)
	}
}
