package guards

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const (
	// canaryResultsName is the ConfigMap that holds a canaryResult for each canaryTarget.
	canaryResultsName    = "baton-canaries"
	canaryResultsVersion = 1

	// A canary has failed once its guard has held it for canaryHoldTimeout, or it has not ended in canaryTimeout.
	// It is left in place, and succeeds by itself when the cause is gone.
	canaryHoldTimeout = 8 * time.Second
	canaryTimeout     = 2 * time.Minute
	// Where pods need a guard, a canary that was refused or ended badly is tried again after canaryRetry,
	// doubling up to maxCanaryRetry. Elsewhere it is tried again after idleCanaryRetry.
	canaryRetry     = 15 * time.Second
	maxCanaryRetry  = 10 * time.Minute
	idleCanaryRetry = time.Hour
)

// A canaryTarget is one form of guard in one namespace.
type canaryTarget struct {
	namespace string
	form      inject.Form
}

func (t canaryTarget) key() string { return t.namespace + "." + string(t.form) }

// A canaryResult is what a target's last canary showed.
type canaryResult struct {
	Version      int    `json:"version"`
	Installation string `json:"installation"`
	// Image is the one that was tried.
	Image string `json:"image"`
	Fault string `json:"fault,omitempty"`
}

// canaryAttempts are a target's canaries since one last succeeded.
type canaryAttempts struct {
	last  time.Time
	count int
}

// next returns when to try again. needed means that pods need a guard there, and known that there is a result.
func (a canaryAttempts) next(needed, known bool) time.Time {
	if !needed {
		return a.last.Add(idleCanaryRetry)
	}
	first := canaryRetry
	if !known {
		first = loop.RetryDelay
	}
	return a.last.Add(min(first<<min(max(a.count-1, 0), 10), maxCanaryRetry))
}

// canaries are short-lived pods that show whether guards work in a namespace before its pods depend on that.
// Their results are only reported: pods get their guards regardless.
type canaries struct {
	stored *atomic.Pointer[map[string]canaryResult]
	pods   kube.Lister[*corev1.Pod]

	// Only passes use these. suspect has the targets to try again although they have succeeded.
	attempts map[canaryTarget]canaryAttempts
	suspect  sets.Set[canaryTarget]
}

func newCanaries(client *kube.Client, onChange func()) *canaries {
	return &canaries{
		stored: kube.WatchOne(client, "configmaps", client.CoreV1().ConfigMaps(client.Namespace), canaryResultsName, readCanaryResults,
			func(*map[string]canaryResult) { onChange() }),
		pods:     kube.WatchAll[*corev1.Pod](client, "pods", client.CoreV1().Pods(metav1.NamespaceAll), inject.LabelCanary, func(string) { onChange() }),
		attempts: map[canaryTarget]canaryAttempts{}, suspect: sets.New[canaryTarget](),
	}
}

// readCanaryResults drops what it cannot read, which the next canary replaces.
func readCanaryResults(m *corev1.ConfigMap) *map[string]canaryResult {
	results := map[string]canaryResult{}
	for key, text := range m.Data {
		var r canaryResult
		if json.Unmarshal([]byte(text), &r) == nil && r.Version == canaryResultsVersion {
			results[key] = r
		}
	}
	return &results
}

// result returns what is stored for a target, and whether that was found in this installation of Baton.
func (c *canaries) result(target canaryTarget, sidecar inject.SidecarConfig) (canaryResult, bool) {
	r := ptr.Deref(c.stored.Load(), nil)[target.key()]
	return r, r.Installation == sidecar.Installation()
}

// canaryFault says why guards may not work for a target, and whether a canary has shown that they do.
func (p *pass) canaryFault(target canaryTarget) (fault string, works bool) {
	r, known := p.canaries.result(target, p.sidecar)
	if known && r.Fault != "" {
		return "guarded pods may not start in namespace " + target.namespace + ": " + r.Fault, false
	}
	return "", known
}

// wantCanaries adds a namespace's targets. needed is the form of guard that its pods need now, if any.
func (p *pass) wantCanaries(namespace string, needed inject.Form) {
	for _, form := range []inject.Form{inject.AsUser, inject.AsRoot} {
		target := canaryTarget{namespace, form}
		p.canaryTargets[target] = p.canaryTargets[target] || form == needed
	}
}

// reconcileCanaries creates the canaries that are due, stores their results, and deletes those that are done with.
func (p *pass) reconcileCanaries() {
	c := p.canaries
	maps.DeleteFunc(c.attempts, func(target canaryTarget, _ canaryAttempts) bool { _, wanted := p.canaryTargets[target]; return !wanted })
	if !p.leads {
		return
	}
	stored, unwanted := ptr.Deref(c.stored.Load(), nil), map[types.NamespacedName]*corev1.Pod{}
	for _, pod := range c.pods(metav1.NamespaceAll) {
		unwanted[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod
	}
	var mu sync.Mutex // guards results, as the writes that create canaries record theirs too
	results := map[string]canaryResult{}
	record := func(target canaryTarget, r canaryResult) {
		mu.Lock()
		defer mu.Unlock()
		results[target.key()] = r
	}
	for target, needed := range p.canaryTargets {
		r, known := c.result(target, p.sidecar)
		if known {
			record(target, r)
		}
		if known && r.Image == p.sidecar.Image && r.Fault == "" && !c.suspect.Has(target) {
			continue
		}
		name := types.NamespacedName{Namespace: target.namespace, Name: inject.CanaryName(target.form, p.sidecar)}
		pod := unwanted[name]
		if pod == nil {
			if !p.WaitsFor(c.attempts[target].next(needed, known)) {
				p.createCanary(target, func(refusal string) { record(target, p.newCanaryResult(refusal)) })
			}
			continue
		}
		switch ended, fault := inject.CanaryResult(pod); {
		case ended && fault == "":
			record(target, p.newCanaryResult(""))
			c.suspect.Delete(target)
			delete(c.attempts, target)
		case ended:
			record(target, p.newCanaryResult("Baton's test pod failed: "+fault))
		default:
			delete(unwanted, name)
			if fault := p.whyCanaryIsStuck(pod); fault != "" {
				record(target, p.newCanaryResult(fault))
			}
		}
	}
	_ = p.writes.Wait() // The Wait at the end of the pass returns the same error.
	if !maps.Equal(results, stored) {
		p.storeCanaryResults(results)
		return // A canary is deleted only once the informer shows its result.
	}
	for _, pod := range unwanted {
		if pod.DeletionTimestamp == nil && strings.HasPrefix(pod.Name, "baton-canary-") {
			p.write(func(ctx context.Context) error {
				return p.cfg.Writer.DeletePod(ctx, &cache.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, nil)
			})
		}
	}
}

func (p *pass) newCanaryResult(fault string) canaryResult {
	return canaryResult{canaryResultsVersion, p.sidecar.Installation(), p.sidecar.Image, fault}
}

func (p *pass) whyCanaryIsStuck(pod *corev1.Pod) string {
	guard, see := inject.ReadGuardStatus(pod), "; see kubectl -n "+pod.Namespace+" describe pod "+pod.Name
	switch {
	case guard.Fault != "":
		return fmt.Sprintf("the guard cannot start (%s); make sure that image %s can be pulled there", guard.Fault, p.sidecar.Image) + see
	case guard.Holding && p.stuckFor(stuckPodKey{pod.UID, true}, canaryHoldTimeout):
		return "the guard " + p.noAnswerAdvice() + see
	case !p.WaitsFor(pod.CreationTimestamp.Add(canaryTimeout)):
		return "Baton's test pod has not finished" + see
	}
	return ""
}

// createCanary calls onRefusal, from another goroutine, if the cluster refuses the canary as it would any guarded pod.
func (p *pass) createCanary(target canaryTarget, onRefusal func(fault string)) {
	p.canaries.attempts[target] = canaryAttempts{p.Now, p.canaries.attempts[target].count + 1}
	p.RequeueAfter(loop.RetryDelay)
	sidecar := p.sidecar
	sidecar.Limits = p.cfg.Cache.Limits(target.namespace)
	pod := inject.Canary(target.namespace, target.form, sidecar)
	pod.OwnerReferences = p.cfg.Registrar.OwnerReferences()
	p.write(func(ctx context.Context) error {
		switch err := p.cfg.Writer.CreateCanary(ctx, pod); {
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case strings.Contains(err.Error(), "quota"): // A full quota says nothing about guards.
		case kube.IsRefused(err) && !strings.Contains(err.Error(), "error looking up service account"): // A new namespace gets its account in a moment.
			onRefusal("Baton's test pod was refused: " + err.Error())
		default:
			return err
		}
		return nil
	})
}

func (p *pass) storeCanaryResults(results map[string]canaryResult) {
	client, data := p.cfg.Client, map[string]string{}
	for key, r := range results {
		text, _ := json.Marshal(r) // Strings and numbers always encode.
		data[key] = string(text)
	}
	p.write(func(ctx context.Context) error {
		_, err := client.CoreV1().ConfigMaps(client.Namespace).Apply(ctx, applycorev1.ConfigMap(canaryResultsName, client.Namespace).WithData(data),
			metav1.ApplyOptions{FieldManager: workload.ManagerSweep, Force: true})
		return err
	})
}
