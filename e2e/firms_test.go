package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/office/playbook"
)

// This file has helpers that write, run and check firms.

// firm is the JSON of `holdco firm show`.
type firm struct {
	Name, State, Outcome, Reason string
	Scripted                     bool
	Budget                       int64
	TokensSpent                  int64  `json:"tokens_spent"`
	SiteURL                      string `json:"site_url"`
	BoardPack                    string `json:"board_pack"`
	Scenario                     *scenario
	Workers                      []struct {
		ID, Name, Role, Host, Driver, State string
		Budget                              int64
		TokensSpent                         int64 `json:"tokens_spent"`
	}
}

const newsFirm = `name: harbor-light
company: Harbor Light Media
task: Ship a first news portal fed by RSS.
budget: 1M
ceo: {name: Ines}
board: {mode: auto, max_budget: 5M}
defaults:
  model: playbook/news-portal
  isolation: namespace
`

// firmFile writes newsFirm to a file, and returns its path. changes holds pairs of an old text and its replacement.
func firmFile(t *testing.T, changes ...string) string {
	return write(t, "firm.yaml", strings.NewReplacer(changes...).Replace(newsFirm))
}

// scriptedFirm is like firmFile, but the firm's model is the given playbook.
func scriptedFirm(t *testing.T, script string, changes ...string) string {
	path := firmFile(t, append(changes, "playbook/news-portal", "playbook/./own.yaml")...)
	write(t, filepath.Join(filepath.Dir(path), "own.yaml"), script)
	return path
}

// withGoalCheck adds a check to a firm file, and returns the file's path. keys are more keys of the check, each with a comma before it.
func withGoalCheck(t *testing.T, file, keys, script string) string {
	text, err := os.ReadFile(file)
	check(t, err)
	write(t, filepath.Join(filepath.Dir(file), "check.sh"), "#!/bin/sh\n"+script)
	return write(t, file, string(text)+"checks: {works: {run: ./check.sh, goal: true"+keys+"}}\n")
}

// newsPortal returns the text of the shipped news-portal playbook, with old replaced by new.
func newsPortal(t *testing.T, old, new string) string {
	source, err := playbook.Source("news-portal")
	check(t, err)
	contains(t, string(source), old)
	return strings.Replace(string(source), old, new, 1)
}

// runFirm runs a firm to its end, and returns it with its story.
func (m *machine) runFirm(file string, status int) (firm, string) {
	m.t.Helper()
	r := m.holdco("firm", "start", file, "--wait", "--json").exits(status)
	return decode[firm](m.t, r.stdout), r.stderr
}

func (m *machine) firm(name string) firm {
	m.t.Helper()
	return decode[firm](m.t, m.holdco("firm", "show", name, "--json").ok())
}

func (f firm) hosts() map[string]bool {
	hosts := map[string]bool{}
	for _, w := range f.Workers {
		hosts[w.Host] = true
	}
	return hosts
}

// metGoal requires that a firm with the news-portal playbook met its goal, as its site, its drive and the record show. The machine
// must be able to reach the site.
func (m *machine) metGoal(f firm, driver string) {
	m.t.Helper()
	if len(f.Workers) != 4 || f.Budget != 1_500_000 {
		m.t.Fatalf("the firm is %+v", f)
	}
	page, pack := m.delivered(f, driver)
	contains(m.t, page, "<title>The Lantern", "<article")
	contains(m.t, pack, "The Lantern")
}

// metGoalAlone is like metGoal, for a firm of one worker that runs the playbook of loneCEO.
func (m *machine) metGoalAlone(f firm) {
	m.t.Helper()
	page, pack := m.delivered(f, "namespace")
	contains(m.t, page+pack, "<h1>News</h1>", "<h1>News</h1>")
}

// delivered requires that a firm met its goal, and that its tokens agree with the record. It returns the site's front page and the board pack.
func (m *machine) delivered(f firm, driver string) (page, pack string) {
	t := m.t
	t.Helper()
	if f.Outcome != "goal_met" {
		t.Fatalf("the firm is %+v", f)
	}
	var spent, metered int64
	for _, w := range f.Workers {
		if spent += w.TokensSpent; w.Driver != driver || w.TokensSpent <= 0 {
			t.Errorf("a worker is %+v", w)
		}
	}
	reads := map[string]int64{}
	for _, e := range m.events("--firm", f.Name, "--kind", "model") {
		metered += int64(e.number("input") + e.number("cache_write") + e.number("output"))
		reads[e.Sandbox] += int64(e.number("cache_read"))
	}
	for _, n := range reads {
		metered += (n + 9) / 10 // Each worker's cache reads count a tenth, rounded up.
	}
	if spent != f.TokensSpent || metered != spent {
		t.Errorf("the firm spent %d, its workers %d, and the record has %d", f.TokensSpent, spent, metered)
	}
	_, page = m.visit(f.SiteURL)
	return page, m.holdco("firm", "drive", f.Name, f.BoardPack).ok()
}

// httpHead is the head of an HTTP response.
type httpHead struct {
	StatusCode int
	Status     string
	Header     http.Header
}

// visit fetches a page of a firm's site. It connects to the machine's loopback, and sends the site's name in the Host header.
func (m *machine) visit(address string) (httpHead, string) {
	m.t.Helper()
	u, err := url.Parse(address)
	check(m.t, err)
	return m.fetch(http.MethodGet, "http://127.0.0.1:"+u.Port()+u.Path, "", "Host", u.Host)
}

// fetch makes an HTTP request from the machine. headers has each name and then its value.
func (m *machine) fetch(method, address, body string, headers ...string) (httpHead, string) {
	m.t.Helper()
	request, err := http.NewRequestWithContext(m.t.Context(), method, address, strings.NewReader(body))
	check(m.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: m.dial}).RoundTrip(request)
	check(m.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(m.t, err)
	return httpHead{response.StatusCode, response.Status, response.Header}, string(page)
}

// dial connects from the machine's network namespace. address must be numeric, since a DNS lookup would run outside that namespace.
func (m *machine) dial(_ context.Context, network, address string) (conn net.Conn, err error) {
	m.enter(func() { conn, err = net.Dial(network, address) })
	return conn, err
}

// event is a line of `holdco events --json`.
type event struct {
	Host, Firm, Sandbox, Kind string
	Detail                    map[string]any
}

func (e event) number(key string) float64 {
	n, _ := e.Detail[key].(float64)
	return n
}

func (m *machine) events(flags ...string) (events []event) {
	m.t.Helper()
	var r result
	for range 5 { // Retry, since a slow host may miss the deadline for sending its latest events.
		if r = m.holdco(append([]string{"events", "--json"}, flags...)...); !strings.Contains(r.stderr, "did not answer") {
			break
		}
	}
	for line := range strings.Lines(r.ok()) {
		events = append(events, decode[event](m.t, line))
	}
	return events
}

// sandbox is the JSON of `holdco sandbox show`.
type sandbox struct {
	Name, ID, State, Reason, Host, Driver, Isolation string
	Epoch                                            int
}

func (m *machine) sandboxes() []sandbox {
	m.t.Helper()
	return decode[[]sandbox](m.t, m.holdco("sandbox", "list", "--json").ok())
}
