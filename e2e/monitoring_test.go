//go:build full

package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"holdco/internal/testenv/need"
)

// TestDashboardAndAlertsUseRealMetrics has Prometheus scrape a cluster with the shipped settings.
func TestDashboardAndAlertsUseRealMetrics(t *testing.T) {
	t.Parallel()
	m, dir := newNetwork(t).machine(), t.TempDir()
	server := m.initServer("s1")
	m.join(server, "agent", "a")
	read := func(name string) string {
		text, err := os.ReadFile("../deploy/" + name)
		check(t, err)
		return string(text)
	}
	settings := regexp.MustCompile(`https://host\d:7480`).ReplaceAllString(read("prometheus/prometheus.yaml"), "http://"+server.loggedAddress("http"))
	write(t, filepath.Join(dir, "prometheus.yaml"), strings.NewReplacer("15s", "1s", "/etc/prometheus", dir).Replace(settings))
	write(t, filepath.Join(dir, "alerts.yaml"), read("prometheus/alerts.yaml"))
	write(t, filepath.Join(dir, "holdco.token"), server.holdco("token", "create", "--role", "viewer").ok()+"\n")
	m.spawnProgram(need.Tool(t, "prometheus"), "--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"),
		"--web.listen-address", "127.0.0.1:9090").await("ready to receive web requests")
	server.runFirm(firmFile(t), 0)

	type series struct{ Metric map[string]string }
	query := func(expression string) []series {
		response, text := m.fetch(http.MethodGet, "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(expression), "")
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", expression, text)
		}
		return decode[struct{ Data struct{ Result []series } }](t, text).Data.Result
	}
	eventually(t, "both nodes are scraped, twice since the firm's end", func() bool {
		return len(query(`count_over_time(holdco_firms{state="goal_met"}[1m]) > 3`)) == 1 && len(query(`count_over_time(holdco_netguard_tokens_total[1m]) > 2`)) > 0
	})
	if up := query(`up{job="holdco"} == 1`); len(up) != 2 {
		t.Errorf("the targets are %v", up)
	}

	type target struct{ Expr, LegendFormat string }
	queries := 0
	for _, panel := range decode[struct{ Panels []struct{ Targets []target } }](t, read("grafana/holdco.json")).Panels {
		for _, target := range panel.Targets {
			queries++
			found := query(strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
			if len(found) == 0 {
				t.Errorf("no data for %s", target.Expr)
				continue
			}
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if found[0].Metric[label[1]] == "" {
					t.Errorf("%s has no label %s for its legend", target.Expr, label[1])
				}
			}
		}
	}
	selectors := regexp.MustCompile(`holdco_\w+({.*?})?`).FindAllString(read("prometheus/alerts.yaml"), -1)
	for _, selector := range selectors {
		if len(query(selector)) == 0 {
			t.Errorf("an alert reads %s, which no node reports", selector)
		}
	}
	if queries == 0 || len(selectors) == 0 {
		t.Errorf("%d queries and %d selectors were found", queries, len(selectors))
	}
}
