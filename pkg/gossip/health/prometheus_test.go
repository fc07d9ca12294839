package health_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/tools"
)

// startPrometheus runs a real Prometheus that wants the password "open sesame",
// and has scraped the given metrics.
func startPrometheus(t *testing.T, metrics string) (url string, process *host.Process) {
	program := tools.Optional(t, "prometheus")
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprint(w, metrics)
	}))
	t.Cleanup(target.Close)
	hash, err := bcrypt.GenerateFromPassword([]byte("open sesame"), bcrypt.MinCost)
	must(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"config.yaml": fmt.Sprintf("scrape_configs: [{job_name: app, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target.Listener.Addr()),
		"web.yaml":    fmt.Sprintf("basic_auth_users: {baton: %q}", hash),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var port host.Port
	must(t, host.Claim(&port))
	process, err = host.Start(filepath.Join(dir, "log"), program, "--web.listen-address="+port.Addr(),
		"--config.file="+dir+"/config.yaml", "--web.config.file="+dir+"/web.yaml", "--storage.tsdb.path="+dir+"/data")
	must(t, err)
	t.Cleanup(process.Kill)
	must(t, process.Await(t.Context(), func(ctx context.Context) error {
		answer, err := host.Get(ctx, "http://baton:open%20sesame@"+port.Addr()+"/api/v1/query?query=success")
		if err == nil && !strings.Contains(answer, "0.99") {
			err = fmt.Errorf("it has scraped nothing: %s", answer)
		}
		return err
	}))
	return "http://" + port.Addr(), process
}

func TestPrometheusWithNoUsableAnswerIsUnknownAndNeverEvicts(t *testing.T) {
	metrics := "success{cluster=\"eu\"} 0.99\nsuccess{cluster=\"us\"} 0.5\n"
	for i := range 300 {
		metrics += fmt.Sprintf("many{i=\"%d%s\"} 1\n", i, strings.Repeat("x", 1000))
	}
	url, process := startPrometheus(t, metrics)
	grant(t, getSecrets)
	addSecret(t, "prometheus", true, map[string]string{"host": url, "username": "baton", "password": "open sesame\n"})
	m := start(t)
	m.setPolicy("p", `package baton
unhealthy contains "the policy saw a low value" if input.checks.it.value < 0.95
unfit contains $"{count(input.checks.it.values)} samples" if input.checks.it.values`)
	set := func(name, fields string) {
		m.set(name, "policy: p, checks: [%s, {name: it, %s, failureThreshold: 1, prometheus: {url: %q, %s}}]", noDefaults, quick, url, fields)
	}

	past := fmt.Sprint(time.Now().Unix() - 5)
	const window = ", range: {duration: 6m, step: 1m}"
	for fields, cause := range map[string]string{
		`query: nothing`:                  "the query gave no data",
		`query: nothing` + window:         "the query gave no data",
		`query: "vector(0) / 0"`:          "the query gave NaN",
		`query: "vector(0) / 0"` + window: "the query gave NaN",
		`query: "1 / 0"`:                  "the query gave +Inf",
		`query: "-1 / 0"`:                 "the query gave -Inf",
		`query: success`:                  "the query gave 2 series",
		`query: success` + window:         "the query gave 2 series",
		`query: '"text"'`:                 "",
		`query: "sum("`:                   "Prometheus answered with an error: invalid parameter",
		`query: "success + on() success"`: "Prometheus answered with an error: found duplicate series",
		`query: many`:                     "no usable answer from Prometheus: the answer is larger than 256 KiB",
		`query: "vector(0) and on() vector(time()) < ` + past + `"` + window: "the query gave no data for the latest step",
	} {
		set(fields, "secret: prometheus, min: 0.95, "+fields)
		m.await(fields, "unfit: check it is unknown: "+cause)
		m.neverUnhealthy(fields)
		m.RemoveGroup(fields)
	}
	set("anonymous", "query: success")
	m.await("anonymous", "it=Unknown: Prometheus answered with an error: client error: 401")

	for fields, want := range map[string]string{
		`query: 'success{cluster="${cluster}"}', min: 0.99`: "all is well | it=Pass",
		`query: 'success{cluster="us"}'`:                    "unhealthy: the policy saw a low value; | it=Pass",
		`query: 'success{cluster="us"}', min: 0.95`:         "it=Fail: 0.5 is below the minimum, 0.95",
		`query: "2", max: 1`:                                "it=Fail: 2 is above the maximum, 1",
		`query: "vector(2)", max: 1` + window:               "unfit: 7 samples; | it=Fail",
		// One of the seven samples is within bounds.
		`query: "floor(vector(time() / 60)) % 7 + 1", max: 1` + window: "unfit: 7 samples; | it=Pass",
	} {
		set(fields, "secret: prometheus, "+fields)
		m.await(fields, want)
		m.RemoveGroup(fields)
	}

	set("dies", `secret: prometheus, min: 0.95, query: 'success{cluster="eu"}'`)
	m.await("dies", "all is well")
	process.Kill()
	m.await("dies", "unfit: check it is unknown: no usable answer from Prometheus: connection refused")
	m.neverUnhealthy("dies")

	hung := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(hung.Close)
	m.set("hangs", "checks: [%s, {name: it, timeout: 100ms, failureThreshold: 1, prometheus: {url: %q, query: up, min: 1}}]", noDefaults, hung.URL)
	m.await("hangs", "unfit: check it is unknown: no usable answer from Prometheus: timed out")
	m.neverUnhealthy("hangs")
}

func TestAStalePrometheusSampleIsUnknownAndNeverEvicts(t *testing.T) {
	// The target gives these samples their time, as one that federates or is pushed to does.
	old := time.Now().Add(-3 * time.Minute).UnixMilli()
	url, _ := startPrometheus(t, fmt.Sprintf("stale_bad 0.5 %[1]d\nstale_good 1 %[1]d\nsuccess 0.99\n", old))
	grant(t, getSecrets)
	addSecret(t, "stale", true, map[string]string{"host": url, "username": "baton", "password": "open sesame"})
	m := start(t)
	const stale = "unfit: check it is unknown: the latest sample is older than maxAge, 2m0s"
	for fields, want := range map[string]string{
		`query: stale_bad`:                                   stale,
		`query: stale_good`:                                  stale,
		`query: "stale_bad # a comment"`:                     stale,
		`query: "stale_bad[10m]"`:                            stale,
		`query: stale_bad, range: {duration: 1m, step: 10s}`: stale,
		`query: stale_bad, maxAge: 10m`:                      "it=Fail: 0.5 is below the minimum",
		`query: "success - 0.5"`:                             "it=Fail: 0.49 is below the minimum",
		`query: "0.5", range: {duration: 1m, step: 10s}`:     "it=Fail: 0.5 is below the minimum",
		`query: success`:                                     "all is well",
	} {
		m.set(fields, "checks: [%s, {name: it, %s, failureThreshold: 1, prometheus: {url: %q, secret: stale, min: 0.95, %s}}]", noDefaults, quick, url, fields)
		until(t, "a first run", func() error {
			if history := m.history(fields); len(history) == 0 || history[len(history)-1].Pending {
				return errors.New("it has not run")
			}
			return nil
		})
		if got := describe(m.await(fields)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s", fields, got)
		}
		m.RemoveGroup(fields)
	}
}

// Prometheus applies lookback_delta inside any expression, but only from 2.43 on, which is later than Debian's.
func TestPrometheusIsToldHowFarToLookBack(t *testing.T) {
	asked := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.FormValue("lookback_delta"):
		default:
		}
		fmt.Fprint(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
	}))
	t.Cleanup(server.Close)
	m := start(t)
	m.setOneCheck("g", "failureThreshold: 1, prometheus: {url: %q, query: sum(up), min: 1, maxAge: 90s}", server.URL)
	m.await("g", "it=Unknown: the query gave no data from the last 1m30s")
	if got := <-asked; got != "1m30s" {
		t.Errorf("lookback_delta is %q", got)
	}
}

// startThanos imitates Thanos behind its query frontend, which rounds a range down to whole steps and sends notices as
// warnings. Every sample of a range is 0. An instant query gives the vector whose samples are latest, with %s for the time.
func startThanos(t *testing.T, latest, warnings string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seconds := func(name string) int64 {
			n, _ := strconv.ParseFloat(r.FormValue(name), 64)
			return int64(n)
		}
		kind, result := "vector", strings.ReplaceAll(latest, "%s", fmt.Sprint(time.Now().Unix()+1))
		if step := seconds("step"); step > 0 {
			kind, result = "matrix", fmt.Sprintf(`{"metric": {}, "values": [[%d, "0"], [%d, "0"]]}`, seconds("start")/step*step, seconds("end")/step*step)
		}
		fmt.Fprintf(w, `{"status": "success", "warnings": [%s], "data": {"resultType": %q, "result": [%s]}}`, warnings, kind, result)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestThanosIsJudgedByItsLatestSampleAndNotByItsNotices(t *testing.T) {
	const (
		one    = `{"metric": {}, "value": [%s, "1"]}`
		notice = `"PromQL info: metric might not be a counter"`
		// The step is so long that the present never falls on one.
		window = ", range: {duration: 100000h, step: 100000h}"
	)
	m := start(t)
	for name, c := range map[string]struct{ latest, warnings, fields, want string }{
		"a rounded range":           {one, "", "min: 1" + window, "it=Pass"},
		"a range out of bounds":     {one, "", "min: 2" + window, "it=Fail: 1 is below the minimum"},
		"a series that has ended":   {"", "", "min: 1" + window, "it=Unknown: the query gave no data for the latest step"},
		"a notice":                  {one, notice, "min: 1", "it=Pass"},
		"a warning beside a notice": {one, notice + `, "a store is down"`, "min: 1", "it=Unknown: Prometheus warns, so the data may be partial: a store is down"},
	} {
		m.setOneCheck(name, "failureThreshold: 1, prometheus: {url: %q, query: up, %s}", startThanos(t, c.latest, c.warnings), c.fields)
		m.await(name, c.want)
		m.RemoveGroup(name)
	}
}
