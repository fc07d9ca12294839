package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/gossip/health"
)

func TestAFailingCheckEvictsAndRecovers(t *testing.T) {
	m, a := start(t), newApp(t)
	m.setOneCheck("g", "http: {url: %q}", a.URL)
	m.await("g", "all is well", "it=Pass")
	a.status.Store(http.StatusServiceUnavailable)
	m.await("g", "unhealthy: check it failed: answered 503 Service Unavailable: backlog is")
	a.status.Store(http.StatusOK)
	m.await("g", "all is well")
}

func TestNothingIsReportedAtRestThoughValuesChange(t *testing.T) {
	m, a := start(t), newApp(t)
	a.status.Store(http.StatusInternalServerError)
	m.setPolicy("p", "package baton\n"+`unfit contains $"{input.checks.it.body.backlog} waiting" if input.checks.it.body.backlog`)
	m.set("g", "policy: p, checks: [%s, {name: it, %s, http: {url: %q}}]", noDefaults, quick, a.URL)
	m.await("g", "it=Fail", " waiting")
	before := len(m.history("g"))
	m.ReevaluatePolicy("p")
	a.awaitHits(t, 6)
	if after := m.history("g"); len(after) != before {
		t.Errorf("health changed at rest: %+v", after[before-1:])
	}
}

func TestAPolicySeesEachNewValue(t *testing.T) {
	m, a := start(t), newApp(t)
	m.setPolicy("p", "package baton\n"+`unhealthy contains input.cluster.labels.env if input.checks.it.body.backlog > 3`)
	m.SetLabels(map[string]string{"env": "prod"})
	m.set("g", "policy: p, checks: [%s, {name: it, %s, http: {url: %q}}]", noDefaults, quick, a.URL)
	m.await("g", "unhealthy: prod", "it=Pass")
}

func TestAPolicyThatIsBeingCompiledIsNoFault(t *testing.T) {
	m := start(t)
	m.policies.SetSources(map[string]string{"p": "package baton"})
	m.set("g", "policy: p, checks: [%s]", noDefaults)
	m.set("other", "checks: [%s]", noDefaults)
	m.await("other")
	m.setPolicy("p", "package baton\nunfit contains \"compiled\"")
	m.await("g", "unfit: compiled")
	m.mu.Lock()
	defer m.mu.Unlock()
	if first := m.reported["g"][0]; first.Error != "" {
		t.Errorf("the first report has the error %q", first.Error)
	}
}

func TestAPolicyThatCannotJudgeMakesUnfitNotUnhealthy(t *testing.T) {
	m, a := start(t), newApp(t)
	a.status.Store(http.StatusInternalServerError)
	m.set("g", "policy: p, checks: [%s, {name: it, %s, http: {url: %q}}]", noDefaults, quick, a.URL)
	m.await("g", `FailoverPolicy "p" does not exist`, "it=Fail")
	for rule, cause := range map[string]string{
		`unfit contains "x" if input.nope`:                      "does not compile: line 2",
		`unfit contains "x" if input.checks.ti.value > 1`:       `reads the check "ti", which the group does not have`,
		`unfit contains "x" if 1 / count(input.workloads) > 10`: "divide by zero",
	} {
		m.setPolicy("p", "package baton\n"+rule)
		if h := m.await("g", "unfit: the policy cannot judge", cause); !strings.Contains(h.Error, cause) {
			t.Errorf("the error is %q", h.Error)
		}
	}
	m.neverUnhealthy("g")
	m.setPolicy("p", "package baton")
	m.await("g", "unhealthy: check it failed")
}

func TestIdenticalChecksRunOnce(t *testing.T) {
	m, shared, clock := start(t), newApp(t), newApp(t)
	set := func(name string, threshold int) {
		m.set(name, "checks: [%s, {name: %s, interval: 1h, timeout: 1m, failureThreshold: %d, http: {url: %q}}]", noDefaults, name, threshold, shared.URL)
	}
	for i := range 20 {
		set(fmt.Sprint("g", i), i+1)
	}
	for i := range 20 {
		m.await(fmt.Sprint("g", i), "all is well", "=Pass")
	}
	set("late", 1)
	m.await("late", "late=Pass")
	if got := shared.hits.Load(); got != 1 {
		t.Errorf("it ran %d times", got)
	}

	gone := newApp(t)
	m.setOneCheck("a", "http: {url: %q}", gone.URL)
	m.setOneCheck("b", "http: {url: %q}", gone.URL)
	m.setOneCheck("clock", "http: {url: %q}", clock.URL)
	m.RemoveGroup("a")
	gone.awaitHits(t, 2)
	m.RemoveGroup("b")
	before := gone.hits.Load()
	clock.awaitHits(t, 6)
	if got := gone.hits.Load(); got > before+1 {
		t.Errorf("it ran %d more times with no group", got-before)
	}
}

func TestASlowCheckDelaysNothingElse(t *testing.T) {
	m, a := start(t), newApp(t)
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(slow.Close)
	m.set("g", "checks: [%s, {name: slow, timeout: 1h, http: {url: %q}}, {name: it, %s, http: {url: %q}}]", noDefaults, slow.URL, quick, a.URL)
	if h := m.await("g", "unfit: "+health.NotRun, "it=Pass"); !h.Pending {
		t.Error("health is not pending")
	}
	a.status.Store(http.StatusInternalServerError)
	m.await("g", "unhealthy: check it failed", "slow=Unknown: has not run yet")

	m.set("hung", "checks: [%s, {name: it, timeout: 100ms, http: {url: %q}}]", noDefaults, slow.URL)
	if h := m.await("hung", "it=Unknown: unreachable: timed out"); h.Pending {
		t.Error("health is still pending")
	}
}

func TestAnActivesCheckRunsOnlyOnceItServesAndStartsAfresh(t *testing.T) {
	m, a, clock := start(t), newApp(t), newApp(t)
	a.status.Store(http.StatusInternalServerError)
	m.setOneCheck("clock", "http: {url: %q}", clock.URL)
	m.setOneCheck("g", "when: Active, http: {url: %q}", a.URL)
	m.await("g", "all is well")
	m.SetWorkloads("g", []contract.Workload{{Key: "Deployment/a/web"}})
	m.SetActive("g", true)
	clock.awaitHits(t, 4)
	if got := a.hits.Load(); got != 0 {
		t.Errorf("it ran %d times before the workloads were ready", got)
	}
	m.SetWorkloads("g", []contract.Workload{{Key: "Deployment/a/web", Running: true, Ready: true}})
	m.await("g", "unhealthy: check it failed")

	m.SetActive("g", false)
	if h := m.await("g", "all is well"); len(h.Checks) > 0 {
		t.Errorf("a standby shows %v", h.Checks)
	}
	before := len(m.history("g"))
	m.SetActive("g", true)
	m.await("g", "unhealthy: check it failed")
	if first := m.history("g")[before]; len(first.Unhealthy) > 0 {
		t.Errorf("it remembers the last failure: %s", describe(first))
	}
}

func TestACheckMayDifferByCluster(t *testing.T) {
	m, ours, theirs := start(t), newApp(t), newApp(t)
	m.set("g", `checks: [%s,
		{name: a, clusters: [us], http: {url: %[3]q}}, {name: a, clusters: [eu], %[4]s, http: {url: %[2]q}}, {name: a, http: {url: %[3]q}},
		{name: b, http: {url: %[3]q}}, {name: b, clusters: [eu], disabled: true},
		{name: c, clusters: [us], http: {url: %[3]q}}]`, noDefaults, ours.URL, theirs.URL, quick)
	if h := m.await("g", "all is well", "a=Pass"); len(h.Checks) != 1 || theirs.hits.Load() != 0 {
		t.Errorf("it ran other clusters' checks: %v", h.Checks)
	}
}

func TestAnActiveWhoseWorkloadsStayUnreadyIsUnhealthy(t *testing.T) {
	m := start(t)
	unready := []contract.Workload{{Key: "Deployment/a/web", Running: true}}
	began := time.Now()
	for _, name := range []string{"standby", "active"} {
		m.set(name, "readyTimeout: 1s, checks: [%s]", noDefaults)
		m.SetWorkloads(name, unready)
		m.SetActive(name, name == "active")
	}
	m.await("active", "unhealthy: Deployment/a/web has been unready for over 1s")
	if took := time.Since(began); took < time.Second {
		t.Errorf("it took only %s", took)
	}
	m.await("standby", "all is well")
	m.neverUnhealthy("standby")
	m.SetActive("active", false)
	m.await("active", "all is well")
}

func TestNothingRunsForADeletedGroupThatIsStillReportedOn(t *testing.T) {
	m, a, clock := start(t), newApp(t), newApp(t)
	m.setOneCheck("clock", "http: {url: %q}", clock.URL)
	m.setOneCheck("g", "when: Active, http: {url: %q}", a.URL)
	m.await("g", "all is well")
	m.RemoveGroup("g")
	before := len(m.history("g"))
	// A deleted group keeps its verdict, and its reports, until its seat is pinned.
	m.SetActive("g", true)
	m.SetWorkloads("g", []contract.Workload{{Key: "Deployment/a/web", Running: true, Ready: true}})
	clock.awaitHits(t, 6)
	if runs, reports := a.hits.Load(), len(m.history("g"))-before; runs > 0 || reports > 0 {
		t.Errorf("after the group was removed, its check ran %d times and its health was reported %d times", runs, reports)
	}
	if groups, runners := m.Sizes(); groups != 1 || runners != 1 {
		t.Errorf("the Monitor holds %d groups and %d runners, want only those of the clock", groups, runners)
	}
}

func TestARecheckRunsAChecksProbeAtOnceAndIgnoresItsThreshold(t *testing.T) {
	m, a := start(t), newApp(t)
	m.set("g", "checks: [%s, {name: it, interval: 1h, timeout: 1m, http: {url: %q}}]", noDefaults, a.URL)
	m.await("g", "all is well", "it=Pass")
	a.status.Store(http.StatusInternalServerError)
	m.SetRecheck("g", 7)
	if h := m.await("g", "unfit: the last run of check it did not pass", "it=Pass"); h.Recheck != 7 {
		t.Errorf("the health answers recheck %d, want 7", h.Recheck)
	}
	m.SetRecheck("g", 0)
	m.await("g", "all is well")
	if runs := a.hits.Load(); runs != 2 {
		t.Errorf("the check ran %d times, want 2", runs)
	}
}

func TestTheDataCheckCountsAsPassedOnlyByARunThatPassed(t *testing.T) {
	m, a := start(t), newApp(t)
	m.set("g", "data: {check: it}, checks: [%s, {name: it, interval: 100ms, failureThreshold: 1000, http: {url: %q}}]", noDefaults, a.URL)
	m.await("g", "it=Pass")
	passing := time.Now()
	a.awaitHits(t, 3)
	a.status.Store(http.StatusServiceUnavailable)
	failing := time.Now()
	a.awaitHits(t, 3)
	history := m.history("g")
	if last := history[len(history)-1]; last.Checks[0].Result != "Pass" || last.DataCheckPassedAt.Before(passing) || last.DataCheckPassedAt.After(failing) {
		t.Errorf("it passed from %v to %v, and the health is %+v", passing, failing, last)
	}
}

func TestAWorkloadThatWaitsForItsWaveIsNotTimed(t *testing.T) {
	m := start(t)
	for _, name := range []string{"waiting", "started"} {
		m.set(name, "readyTimeout: 1s, checks: [%s]", noDefaults)
		m.SetWorkloads(name, []contract.Workload{{Key: "Deployment/a/web", Waiting: name == "waiting"}})
		m.SetActive(name, true)
	}
	m.await("started", "unhealthy")
	m.neverUnhealthy("waiting")
}
