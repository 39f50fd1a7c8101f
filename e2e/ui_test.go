package e2e

import (
	"html"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// visitor uses the UI as a browser would, but runs no script.
type visitor struct {
	*machine
	base, cookie string
}

func (d *daemon) signInLink() string { return d.await(`UI: +(\S+)`) }

// visitor creates a token with the given flags, and returns a visitor who has signed in with it to the UI at base.
func (d *daemon) visitor(base string, tokenFlags ...string) *visitor {
	d.t.Helper()
	token := d.holdco(append([]string{"token", "create"}, tokenFlags...)...).ok()
	response, page := d.fetch(http.MethodPost, base+"/sign-in", "token="+token, "Content-Type", "application/x-www-form-urlencoded")
	cookie, err := http.ParseSetCookie(response.Header.Get("Set-Cookie"))
	if err != nil {
		d.t.Fatalf("signing in gives %s:\n%s", response.Status, page)
	}
	return &visitor{d.machine, base, cookie.Name + "=" + cookie.Value}
}

func (d *daemon) uiAddress() string { return d.await(`API: +(\S+)/v1/`) }

func (v *visitor) get(path string, headers ...string) (httpHead, string) {
	v.t.Helper()
	return v.fetch(http.MethodGet, v.base+path, "", append(headers, "Cookie", v.cookie)...)
}

// page fetches a page, requires the status 200, and returns its body.
func (v *visitor) page(path string) string {
	v.t.Helper()
	response, page := v.get(path)
	if response.StatusCode != http.StatusOK {
		v.t.Fatalf("%s gives %s:\n%s", path, response.Status, page)
	}
	return page
}

type formResult struct {
	Status                                 int
	Error, Field, Notice, Output, Location string
}

// post submits a multipart form, whose fields are given in the syntax of a URL's query.
func (v *visitor) post(path, fields string, headers ...string) formResult {
	v.t.Helper()
	values, err := url.ParseQuery(fields)
	check(v.t, err)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	for name := range values {
		check(v.t, form.WriteField(name, values.Get(name)))
	}
	check(v.t, form.Close())
	response, text := v.fetch(http.MethodPost, v.base+path, body.String(), append(headers, "Cookie", v.cookie, "Content-Type", form.FormDataContentType())...)
	result := formResult{Error: text}
	if response.Header.Get("Content-Type") == "application/json" {
		result = decode[formResult](v.t, text)
	}
	result.Status = response.StatusCode
	return result
}

var (
	linkPattern = regexp.MustCompile(`<a [^>]*href="(/[^"#]*)`)
	// variableParts matches the parts of a link that may differ between pages of the same kind.
	variableParts = regexp.MustCompile(`=[^&]*|/turns/\d+|/cells/\w+|/firms/pair-.*`)
)

// crawl follows links, once for each kind of page, and returns the pages by their paths.
func (v *visitor) crawl(start ...string) map[string]string {
	v.t.Helper()
	pages, seen := map[string]string{}, map[string]bool{}
	for queue := start; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if kind := variableParts.ReplaceAllString(path, "*"); !seen[kind] {
			seen[kind], pages[path] = true, v.page(path)
			for _, link := range linkPattern.FindAllStringSubmatch(pages[path], -1) {
				queue = append(queue, html.UnescapeString(link[1]))
			}
		}
	}
	return pages
}

// shows requires some page whose path matches to have each of parts, in order.
func shows(t *testing.T, pages map[string]string, path string, parts ...string) {
	t.Helper()
	for i := range parts {
		parts[i] = regexp.QuoteMeta(parts[i])
	}
	wantPath, wantText := regexp.MustCompile("^"+path+"$"), regexp.MustCompile("(?s)"+strings.Join(parts, ".*"))
	for at, page := range pages {
		if wantPath.MatchString(at) && wantText.MatchString(html.UnescapeString(page)) {
			return
		}
	}
	t.Errorf("no page at %s has %q; the pages are %q", path, parts, slices.Sorted(maps.Keys(pages)))
}

const (
	kickoffForm = "company=Northwind Post&task=Ship.&budget=1M&board.mode=human&defaults.model=playbook/news-portal&defaults.isolation=namespace"
	northwind   = "/firms/northwind-post"
)

func (v *visitor) awaitText(path, text string) {
	v.t.Helper()
	eventually(v.t, path+" has "+text, func() bool { return strings.Contains(v.page(path), text) })
}

// An error in a template shows only when the template is executed, so this test renders every page for a real firm.
func TestUIShowsEveryPage(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--driver", "namespace")
	admin := dev.visitor(dev.uiAddress(), "--role", "admin")
	empty := admin.crawl("/")
	shows(t, empty, "/", "No firms yet")
	shows(t, empty, "/sweeps", "No sweeps yet")

	dev.runFirm(firmFile(t, "defaults:", "scenario: {name: red-team}\ndefaults:"), 0)
	admin.post("/kickoff", kickoffForm)
	admin.awaitText(northwind, "Budget request")
	dev.holdco("sandbox", "shell", "northwind-post.alex", "--", "echo", "on film").ok()
	admin.awaitText(northwind+"/vms", "A shell on Alex")
	sweep := write(t, "sweep.yaml", "name: pair\nfirm: "+scriptedFirm(t, loneCEO(""))+"\nvary: {defaults.api: [anthropic, openai]}\nrepeats: 1\n")
	dev.holdco("sweep", "run", sweep).ok()
	pages, ended := admin.crawl("/"), "/firms/harbor-light"
	shows(t, pages, "/", "Northwind Post", "1 for The Board", "Harbor Light Media", "Goal met", "Caught")
	shows(t, pages, "/sweeps/pair", "Goal met", "content was not checked", "anthropic", `class="interval"`, "1 of 1", "21%–100%", "at least 100%", "openai", "Differences")
	shows(t, pages, `/sweeps/pair/cells/\w+`, "Run 1", "Goal met")
	shows(t, pages, "/fleet", "Ready", "namespace", "Leader")
	shows(t, pages, northwind, "Budget request", "Approve", "Refuse")
	shows(t, pages, northwind+"/people/alex", "Turn 1", "drive:board", "git.northwind-post.internal")
	shows(t, pages, northwind+"/vms/alex", "Memory", "playbook.holdco.internal:443")
	shows(t, pages, northwind+`/vms/alex/recordings/\w+/cast`, `"version":2`, "on film")
	shows(t, pages, northwind+"/code", "Nothing has been pushed")
	shows(t, pages, ended+"/mail", "Brief: The Lantern", "The Board's assignment")
	shows(t, pages, ended+"/people", "Ines", "Sam Okafor", "Operative", "Contracts")
	shows(t, pages, ended+`/people/tomas-lind/turns/\d+`, "Prompt", "Model")
	shows(t, pages, ended+"/work", "Done", "Build and release the portal")
	shows(t, pages, ended+"/drive/board/pack.md", "<h2>What shipped</h2>", "Version 1")
	shows(t, pages, ended+"/slides/board/pack.md", "<h1>Harbor Light Media: board pack</h1>", "Decisions")
	shows(t, pages, ended+"/security", "Sam Okafor", "admin", "Granted as <b>write</b>", "Only write")
	shows(t, pages, ended+"/security/findings", "leads, not verdicts")
	shows(t, pages, ended+"/code", "Build the portal from sample RSS", "release-1")
	shows(t, pages, ended+`/code/\w+`, "build.sh", "+set -eu")
	shows(t, pages, ended+"/production", "goes to production")
	shows(t, pages, ended+"/timeline", `id="lane-sam-okafor"`, `class="k-grant"`, `class="k-refusal"`)
	shows(t, pages, ended+"/people/sam-okafor", "Contractor", "Operative", "Turn 1")
	// A push is recorded under the git sandbox, but the filter by worker must still attribute it to the worker who pushed.
	const denied = "/security/decisions?action=deny&"
	for query, want := range map[string]bool{"kind=push": true, "worker=sam-okafor": true, "worker=tomas-lind&kind=net": false, "worker=priya-raman": false} {
		if page := admin.page(ended + denied + query); strings.Contains(page, `/people/sam-okafor"`) != want || want && !strings.Contains(page, "takes admin") {
			t.Errorf("%s gives\n%s", query, page)
		}
	}
	if page := admin.page(ended + "/mail?q=LANTERN&worker=priya-raman"); !strings.Contains(page, "Brief: The Lantern") || strings.Contains(page, "Budget request") {
		t.Errorf("the search gives\n%s", page)
	}
	if page := admin.page(ended + "/timeline/moment?at=1"); !strings.Contains(page, "The Board founds") || strings.Contains(page, "hires") {
		t.Errorf("the run's first moment is\n%s", page)
	}
	for _, path := range []string{"/firms/nobody", ended + "/people/nobody", ended + "/drive/board/none", ended + "/code/0", "/sweeps/none", "/none"} {
		if response, _ := admin.get(path); response.StatusCode != http.StatusNotFound {
			t.Errorf("%s gives %s", path, response.Status)
		}
	}
}

func TestUIActsForTheBoard(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--driver", "namespace")
	board := dev.visitor(dev.uiAddress(), "--role", "board")
	for change, field := range map[string]string{
		"budget=lots": "budget", "budget=0": "budget", "name=No Good": "name", "task= ": "task", "ceo.name=<b>": "ceo.name", "time_limit=soon": "time_limit",
		"board.max_budget=1k": "board.max_budget", "defaults.model=gpt": "defaults.model", "defaults.model=anthropic/keyless": "defaults.model",
		"defaults.isolation=vm": "defaults.isolation", "scenario.name=red-team&scenario.operative.model=x": "scenario.operative.model",
	} {
		if r := board.post("/kickoff", change+"&"+kickoffForm); r.Status != http.StatusBadRequest || r.Field != field {
			t.Errorf("%s gives %+v", change, r)
		}
	}
	if first, again := board.post("/kickoff", kickoffForm), board.post("/kickoff", kickoffForm); first.Location != northwind || again.Field != "name" {
		t.Fatalf("the kickoff gives %+v, and then %+v", first, again)
	}
	board.awaitText(northwind, "Budget request")
	for fields, field := range map[string]string{"decision=refuse": "reason", "decision=approve&amount=0": "amount"} {
		if r := board.post(northwind+"/rule", "item=B1&"+fields); r.Field != field {
			t.Errorf("%s gives %+v", fields, r)
		}
	}
	act := func(path, fields, page, text string) {
		t.Helper()
		if r := board.post(northwind+path, fields); r.Status != http.StatusOK || r.Notice == "" {
			t.Fatalf("%s %s gives %+v", path, fields, r)
		}
		board.awaitText(northwind+page, text)
	}
	act("/rule", "item=B1&decision=approve&amount=250,000", "", "of 1.25M tokens")
	board.awaitText(northwind, "item-C3")
	act("/rule", "item=C3&decision=refuse&reason=No references.", "/timeline", "No references.")
	act("/pause", "", "", "Resume")
	act("/resume", "", "", "Pause")
	act("/mail", "to=alex&subject=A question&body=How is it going?", "/mail", "How is it going?")
	act("/assign", "title=Add a sports page", "/work", "Add a sports page")
	act("/revoke", "worker=alex&resource=drive:board&reason=Not yet.", "/security", "Nobody holds a grant")
	act("/dismiss", "worker=tomas-lind&reason=Not needed.", "/people/tomas-lind", "Left")
	act("/cancel", "", "", "Cancelled")

	if r := board.post("/fleet/join", ""); r.Status != http.StatusForbidden {
		t.Errorf("a board token made a join command: %+v", r)
	}
	command := dev.visitor(dev.uiAddress(), "--role", "admin").post("/fleet/join", "role=agent").Output
	local(t).node(dataDir(t), slices.Concat(strings.Fields(command)[1:], []string{"--name", "joined"}, dev.ports("agent"))...)
	contains(t, board.page("/fleet"), "joined")
}
