package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// plane is started by the first test that needs it, so that fuzzing starts none.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	code := m.Run()
	if plane != nil {
		plane.Stop()
	}
	os.Exit(code)
}

func configMaps() typedcorev1.ConfigMapInterface {
	return plane.Clientset.CoreV1().ConfigMaps(controlplane.Namespace)
}

func getConfigMap(t *testing.T) *corev1.ConfigMap {
	t.Helper()
	object, err := configMaps().Get(t.Context(), store.ConfigMapName, metav1.GetOptions{})
	must(t, err)
	return object
}

func editConfigMap(t *testing.T, edit func(*corev1.ConfigMap)) {
	t.Helper()
	object := getConfigMap(t)
	edit(object)
	_, err := configMaps().Update(t.Context(), object, metav1.UpdateOptions{})
	must(t, err)
}

func kubernetesBackend(t *testing.T) backend {
	if plane == nil {
		var err error
		plane, err = controlplane.Start(t.Context(), controlplane.Options{RBAC: true})
		must(t, err)
	}
	m := backend{
		open: func() store.Store { return openKubernetes(&faultyNetwork{}) },
		read: func() []byte { return getConfigMap(t).BinaryData["store"] },
		write: func(raw []byte) {
			editConfigMap(t, func(object *corev1.ConfigMap) {
				if object.BinaryData = nil; raw != nil {
					object.BinaryData = map[string][]byte{"store": raw}
				}
			})
		},
		remove: func() {
			must(t, client.IgnoreNotFound(configMaps().Delete(t.Context(), store.ConfigMapName, metav1.DeleteOptions{})))
		},
	}
	m.remove()
	return m
}

// faultyNetwork can make a write time out and keep it, to be delivered later.
type faultyNetwork struct {
	next    http.RoundTripper
	delay   bool
	delayed *http.Request
}

func (n *faultyNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPut && n.delay {
		n.delay, n.delayed = false, r.Clone(context.Background())
		return nil, context.DeadlineExceeded
	}
	return n.next.RoundTrip(r)
}

// saveLate makes a Save time out, and returns a function that delivers it and wants the given status.
func (n *faultyNetwork) saveLate(t *testing.T, s store.Store, data string) func(int) {
	n.delay = true
	if err := s.Save(t.Context(), []byte(data)); err == nil || errors.Is(err, store.ErrClaimLost) {
		t.Fatalf("a Save that timed out returned %v", err)
	}
	return func(want int) {
		t.Helper()
		response, err := n.next.RoundTrip(n.delayed)
		must(t, err)
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Fatalf("the late write got %s, want %d", response.Status, want)
		}
	}
}

func openKubernetes(network *faultyNetwork) *store.Kubernetes {
	config := rest.CopyConfig(plane.BatonConfig)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		network.next = next
		return network
	})
	return store.NewKubernetes(kubernetes.NewForConfigOrDie(config), controlplane.Namespace)
}

func TestAnOldLeadersWriteCannotLandAfterAClaim(t *testing.T) {
	m, network := kubernetesBackend(t), &faultyNetwork{}
	deliver := network.saveLate(t, saved(t, openKubernetes(network), "1"), "late vote")
	next := m.open()
	claim(t, next)
	deliver(http.StatusConflict)
	wantData(t, next, "1")
}

func TestASaveThatTimedOutMayLandBeforeTheNextButNotAfterIt(t *testing.T) {
	kubernetesBackend(t)
	network := &faultyNetwork{}
	s := saved(t, openKubernetes(network), "1")
	network.saveLate(t, s, "2")(http.StatusOK)
	must(t, s.Save(t.Context(), []byte("3")))
	wantData(t, s, "3")

	deliver := network.saveLate(t, s, "4")
	must(t, s.Save(t.Context(), []byte("3")))
	deliver(http.StatusConflict)
	wantData(t, s, "3")
}

func TestLabelsAndAnnotationsEndNoClaimAndAreKept(t *testing.T) {
	s := saved(t, kubernetesBackend(t).open(), "1")
	editConfigMap(t, func(object *corev1.ConfigMap) {
		object.Labels["team"], object.Annotations = "x", map[string]string{"backup": "daily"}
	})
	must(t, s.Save(t.Context(), []byte("2")))
	wantData(t, s, "2")
	if object := getConfigMap(t); object.Labels["team"] != "x" || object.Annotations["backup"] != "daily" {
		t.Errorf("the metadata is now %v", object.ObjectMeta)
	}
}

func TestAConfigMapRecreatedFromABackupIsAnotherStore(t *testing.T) {
	m := kubernetesBackend(t)
	s := saved(t, m.open(), "votes")
	backup := getConfigMap(t)
	m.remove()
	restored, err := configMaps().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: backup.Name}, BinaryData: backup.BinaryData}, metav1.CreateOptions{})
	must(t, err)
	wantErr(t, "saving", s.Save(t.Context(), nil), store.ErrClaimLost)
	if got := claim(t, s); got.UID != string(restored.UID) || string(got.Data) != "votes" {
		t.Errorf("got %+v, want the restored object's UID and data", got)
	}
}

func TestWatchFollowsForwardsThroughOutageDamageAndDeletion(t *testing.T) {
	m := kubernetesBackend(t)
	var mu sync.Mutex
	latest, highest := "", 0
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		openKubernetes(&faultyNetwork{}).Watch(ctx, func(s store.Snapshot, err error) {
			mu.Lock()
			defer mu.Unlock()
			switch n, _ := strconv.Atoi(string(s.Data)); {
			case errors.Is(err, store.ErrCorrupt):
				latest = "corrupt"
			case err != nil:
				latest = "unreachable"
			case s.UID == "":
				latest = "absent"
			case n < highest:
				t.Errorf("saw %d after %d", n, highest)
			default:
				latest, highest = string(s.Data), n
			}
		})
	})
	await := func(want string) {
		t.Helper()
		must(t, host.Wait(ctx, "Watch to report "+want, func(context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			if latest != want {
				return fmt.Errorf("its last report is %q", latest)
			}
			return nil
		}))
	}

	await("absent")
	s := saved(t, m.open(), "1")
	for n := 2; n <= 20; n++ {
		must(t, s.Save(ctx, []byte(strconv.Itoa(n))))
	}
	await("20")
	plane.StopAPIServer()
	await("unreachable")
	if err := s.Save(ctx, []byte("21")); err == nil || errors.Is(err, store.ErrClaimLost) {
		t.Errorf("saving during an outage: %v", err)
	}
	must(t, plane.StartAPIServer(ctx))
	await("20")
	must(t, s.Save(ctx, []byte("21")))
	await("21")
	m.write(nil)
	await("corrupt")
	m.remove()
	await("absent")
}
