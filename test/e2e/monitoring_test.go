package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
	"github.com/baton-k8s/baton/test/tools"
)

func monitoringFile(name string) []byte {
	return must(os.ReadFile(filepath.Join(must(tools.Root()), "monitoring", name)))
}

// queries returns the PromQL of the alerts, the panels and the dashboard's variables.
func (f fleet) queries() (alerts, panels, variables []string) {
	type query struct{ Expr string }
	var rules struct {
		Spec struct{ Groups []struct{ Rules []query } }
	}
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	f.must(errors.Join(yaml.Unmarshal(monitoringFile("rules.yaml"), &rules), json.Unmarshal(monitoringFile("dashboard.json"), &dashboard)))
	for _, group := range rules.Spec.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Expr)
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			panels = append(panels, target.Expr)
		}
	}
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			variables = append(variables, v.Query)
		}
	}
	if alerts == nil || panels == nil || variables == nil {
		f.t.Fatal("monitoring/ has no queries")
	}
	return alerts, panels, variables
}

func (f fleet) processes() (all []*sandbox.Process) {
	for _, c := range f.Clusters() {
		for _, r := range c.Replicas() {
			all = append(all, r.Gossip, r.Webhook)
		}
	}
	for _, w := range f.Witnesses() {
		all = append(all, w.Gossip)
	}
	return all
}

func (f fleet) monitoringNamesExist() {
	// A query may also name PromQL's own words, and the labels that a scrape adds.
	known := strings.Fields("by without on and or unless bool instance pod")
	for _, p := range f.processes() {
		for name, family := range must(p.Metrics(f.ctx)) {
			known = append(known, name)
			for _, label := range family.GetMetric()[0].GetLabel() {
				known = append(known, label.GetName())
			}
		}
	}
	// This drops strings, ranges and the names of functions, which leaves metrics and labels.
	rest := regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\w+\(|\b(min|max|sum|count) `)
	alerts, panels, variables := f.queries()
	for _, query := range slices.Concat(alerts, panels, variables) {
		for _, name := range regexp.MustCompile(`[A-Za-z_]\w*`).FindAllString(rest.ReplaceAllString(query, " "), -1) {
			if !slices.Contains(known, name) {
				f.t.Errorf("no process serves %s, which is in: %s", name, query)
			}
		}
	}
}

func (f fleet) panelsHaveData() {
	program, dir := tools.Optional(f.t, "prometheus"), f.t.TempDir()
	var targets []string
	for _, p := range f.processes() {
		targets = append(targets, fmt.Sprintf("%q", p.MetricsPort.Addr()))
	}
	_, rules, _ := strings.Cut(string(monitoringFile("rules.yaml")), "\nspec:\n")
	config := fmt.Sprintf("{global: {scrape_interval: 2s}, rule_files: [rules.yaml], scrape_configs: [{job_name: baton, static_configs: [{targets: [%s]}]}]}", strings.Join(targets, ", "))
	var port host.Port
	f.must(errors.Join(host.Claim(&port), os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(rules), 0o600), os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600)))
	server, err := host.Start(filepath.Join(dir, "log"), program,
		"--config.file="+filepath.Join(dir, "config.yaml"), "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+port.Addr())
	f.must(err)
	defer server.Kill()

	fill := strings.NewReplacer("$fleet", ".*", "$group", ".*", "$__rate_interval", "1m")
	await := func(query string, empty bool) {
		f.must(server.Await(f.ctx, func(ctx context.Context) error {
			answer, err := host.Get(ctx, "http://"+port.Addr()+"/api/v1/query?query="+url.QueryEscape(fill.Replace(query)))
			if err == nil && strings.Contains(answer, `"result":[]`) != empty {
				err = fmt.Errorf("%s gives %s", query, answer)
			}
			return err
		}))
	}
	alerts, panels, _ := f.queries()
	await(fmt.Sprint("sum(up) == ", len(targets)), false)
	for _, query := range panels {
		await(query, false)
	}
	for _, query := range alerts { // No alert may be pending in a healthy fleet.
		await(query, true)
	}
}
