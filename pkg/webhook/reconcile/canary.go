package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const (
	findingsName    = "baton-canaries"
	findingsVersion = 1

	// A canary has failed once its guard has waited for canaryHeld, or it has not ended in canaryLate.
	// It is left in place, and succeeds by itself when the cause is gone.
	canaryHeld = 8 * time.Second
	canaryLate = 2 * time.Minute
	// A canary that was refused, or that ended badly, is tried again after canaryRetry,
	// doubling, if pods need it, and otherwise after canaryRest.
	canaryRetry = 15 * time.Second
	canaryRest  = time.Hour
)

// A site is one form of guard in one namespace.
type site struct {
	namespace string
	form      inject.Form
}

func (s site) key() string { return s.namespace + "." + string(s.form) }

// A finding is what a site's last canary showed.
type finding struct {
	Version      int    `json:"version"`
	Installation string `json:"installation"`
	// Image is the one that was tried.
	Image string `json:"image"`
	Fault string `json:"fault,omitempty"`
}

// An attempt is the latest of a site's canaries since one succeeded.
type attempt struct {
	at    time.Time
	count int
}

func (a attempt) pause(needed, known bool) time.Duration {
	first := canaryRetry
	if !known {
		first = retryDelay
	}
	if !needed {
		return canaryRest
	}
	return min(first<<min(max(a.count-1, 0), 10), canaryRest/6)
}

// canaries finds out whether guards work in a namespace before its pods depend on that. It only reports: pods get their guards regardless.
type canaries struct {
	s *Sweeper

	mu       sync.Mutex // guards findings and pods
	findings map[string]finding
	pods     map[workload.Ref]*corev1.Pod

	// The rest is the warden's alone. doubted holds the sites to prove again.
	tried   map[site]attempt
	doubted map[site]bool
}

func newCanaries(s *Sweeper) *canaries {
	return &canaries{s: s, pods: map[workload.Ref]*corev1.Pod{}, tried: map[site]attempt{}, doubted: map[site]bool{}}
}

func podRef(namespace, name string) workload.Ref { return workload.RefTo("v1", "Pod", namespace, name) }

func (c *canaries) watch(ctx context.Context) []*feed {
	change := func(apply func()) {
		c.mu.Lock()
		apply()
		c.mu.Unlock()
		c.s.warden.alarm.ring()
	}
	core := c.s.typed.CoreV1()
	return []*feed{
		follow(ctx, c.s, "configmaps", core.ConfigMaps(c.s.cfg.Namespace), sink[*corev1.ConfigMap, map[string]finding]{
			fields: named(findingsName), strip: readFindings,
			set:    func(f map[string]finding) { change(func() { c.findings = f }) },
			remove: func(map[string]finding) { change(func() { c.findings = nil }) },
		}),
		follow(ctx, c.s, "pods", core.Pods(""), sink[*corev1.Pod, *corev1.Pod]{
			labels: inject.LabelCanary, strip: whole[*corev1.Pod],
			set:    func(p *corev1.Pod) { change(func() { c.pods[podRef(p.Namespace, p.Name)] = p }) },
			remove: func(p *corev1.Pod) { change(func() { delete(c.pods, podRef(p.Namespace, p.Name)) }) },
		}),
	}
}

// readFindings drops what it cannot read, which the next canary replaces.
func readFindings(m *corev1.ConfigMap) map[string]finding {
	findings := map[string]finding{}
	for key, text := range m.Data {
		var f finding
		if json.Unmarshal([]byte(text), &f) == nil && f.Version == findingsVersion {
			findings[key] = f
		}
	}
	return findings
}

func (c *canaries) finding(at site, kit inject.SidecarConfig) (finding, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.findings[at.key()]
	return f, f.Installation == kit.Installation()
}

// tend runs the canaries of the given sites. Each is true if pods need it now.
func (c *canaries) tend(r *patrol, sites map[site]bool) {
	c.mu.Lock()
	stored, strays := c.findings, maps.Clone(c.pods)
	c.mu.Unlock()
	maps.DeleteFunc(c.tried, func(at site, _ attempt) bool { _, wanted := sites[at]; return !wanted })
	if !r.acting {
		return
	}
	var mu sync.Mutex // guards findings, against the tasks that make canaries
	findings := map[string]finding{}
	note := func(at site, fault string) {
		mu.Lock()
		defer mu.Unlock()
		findings[at.key()] = finding{findingsVersion, r.kit.Installation(), r.kit.Image, fault}
	}
	var due []site
	for at, needed := range sites {
		f, known := c.finding(at, r.kit)
		if known {
			findings[at.key()] = f
		}
		if known && f.Image == r.kit.Image && f.Fault == "" && !c.doubted[at] {
			continue
		}
		ref := podRef(at.namespace, inject.CanaryName(at.form, r.kit))
		pod := strays[ref]
		if pod == nil {
			if last := c.tried[at]; !r.until(last.at.Add(last.pause(needed, known))) {
				due = append(due, at)
			}
			continue
		}
		switch ended, fault := inject.CanaryResult(pod); {
		case ended && fault == "":
			note(at, "")
			delete(c.doubted, at)
			delete(c.tried, at)
		case ended:
			note(at, "Baton's test pod failed: "+fault)
		default:
			delete(strays, ref)
			if fault := r.canaryFault(pod); fault != "" {
				note(at, fault)
			}
		}
	}
	for _, at := range due {
		c.tried[at] = attempt{r.now, c.tried[at].count + 1}
		r.recheck(retryDelay)
		r.do(func(ctx context.Context) error {
			switch err := c.create(ctx, at, r.kit); {
			case apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			case err != nil && strings.Contains(err.Error(), "quota"): // A full quota says nothing about guards.
			case refused(err) && !strings.Contains(err.Error(), "error looking up service account"): // A new namespace gets that in a moment.
				note(at, "Baton's test pod was refused: "+err.Error())
			default:
				return err
			}
			return nil
		})
	}
	r.wait()
	if !maps.Equal(findings, stored) {
		r.do(func(ctx context.Context) error { return c.store(ctx, findings) })
		return // A canary goes only once its finding has come back.
	}
	for _, pod := range strays {
		if pod.DeletionTimestamp == nil && strings.HasPrefix(pod.Name, "baton-canary-") {
			r.do(func(ctx context.Context) error { return c.s.deletePod(ctx, pod.Namespace, pod.Name, pod.UID, nil) })
		}
	}
}

func (r *patrol) canaryFault(pod *corev1.Pod) string {
	sight, see := inject.ReadGuardStatus(pod), "; see kubectl -n "+pod.Namespace+" describe pod "+pod.Name
	switch {
	case sight.Fault != "":
		return fmt.Sprintf("the guard cannot start (%s); make sure that image %s can be pulled there", sight.Fault, r.kit.Image) + see
	case sight.Holding && r.outlasts(hitch{pod.UID, true}, canaryHeld):
		return fmt.Sprintf("the guard gets no answer from %s/UDP; let pods labelled %s=true reach Baton's pods on that port, as with a NetworkPolicy",
			r.kit.Address, workload.LabelGuarded) + see
	case !r.until(pod.CreationTimestamp.Add(canaryLate)):
		return "Baton's test pod has not finished" + see
	}
	return ""
}

// create gives the canary an owner that goes when Baton is uninstalled.
func (c *canaries) create(ctx context.Context, at site, kit inject.SidecarConfig) error {
	kit.Limits = c.s.quotas.Limits(at.namespace)
	pod := inject.Canary(at.namespace, at.form, kit)
	if installed := c.s.hooks.installed.Load(); installed != nil {
		pod.OwnerReferences = ownedBy(installed)
	}
	c.s.writes.WithLabelValues("canary").Inc()
	_, err := c.s.typed.CoreV1().Pods(at.namespace).Create(ctx, pod, metav1.CreateOptions{FieldManager: workload.ManagerSweep})
	return err
}

func (c *canaries) store(ctx context.Context, findings map[string]finding) error {
	data := map[string]string{}
	for key, f := range findings {
		text, _ := json.Marshal(f) // Strings and numbers always encode.
		data[key] = string(text)
	}
	namespace := c.s.cfg.Namespace
	_, err := c.s.typed.CoreV1().ConfigMaps(namespace).Apply(ctx, applycorev1.ConfigMap(findingsName, namespace).WithData(data),
		metav1.ApplyOptions{FieldManager: workload.ManagerSweep, Force: true})
	return err
}
