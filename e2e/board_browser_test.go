//go:build full

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	cdpnetwork "github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestBrowserRunsAFirm(t *testing.T) {
	t.Parallel()
	dev, b := sealedDev(t)
	b.press("#new-firm")
	b.fill("company", "Northwind Post")
	b.fill("ceo.name", "Maya")
	b.fill("task", "Ship a news portal.")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[name=references]"), []string{write(t, "brief.md", "# Our readers")}))
	b.tabTo("[name=production]")
	for _, choice := range [][2]string{{kb.ArrowDown, "playbook/news-server"}, {kb.ArrowUp, "playbook/news-portal"}} {
		b.keys(choice[0])
		if b.value(`document.forms.kickoff["defaults.model"].value`) != choice[1] {
			t.Errorf("the choice of production does not suggest %s", choice[1])
		}
	}
	b.press("#kickoff .primary")

	b.awaitText("#item-B1", "Budget request")
	b.press(`.tabs [href$="/vms"]`)
	b.press(`main [href$="/vms/maya"]`)
	b.press("#terminal")
	b.press("#open-shell")
	b.awaitText("#screen", "$")
	b.write("echo $((6 * 7)) as $(id -un); exit 3\r")
	b.awaitText("#screen", "42 as worker")
	b.awaitText("#terminal-says", "status 3")

	b.press(".tabs a")
	b.fill("amount", "750k")
	b.press("#item-B1 [value=approve]")
	b.awaitText(".firm", "of 1.75M tokens")
	b.awaitText("#item-C1", "security-officer")
	b.press("#item-C1 [value=approve]")
	b.awaitText(".firm .state", "Goal met")

	b.press("#board-pack")
	b.awaitText(".slide", "Northwind Post: board pack")
	b.keys(kb.ArrowRight)
	b.awaitText(".slide", "What shipped")
	contains(t, dev.holdco("firm", "drive", "northwind-post", "board/brief.md").ok(), "# Our readers")

	b.press(`.tabs [href$="/vms"]`)
	b.press(`main [href*="/recordings/"]`)
	b.awaitText("#screen", "42 as worker")
	b.tabTo("#slider")
	b.keys(kb.Home)
	eventually(t, "the recording is at its start", func() bool { return !strings.Contains(b.value("document.getElementById('screen').innerText"), "42") })

	// The drop-down list that filters the mail must keep the keyboard focus when the page updates. Otherwise the second press of
	// the arrow key would not reach the second choice.
	b.press(`.tabs [href$="/mail"]`)
	b.tabTo("[name=worker]")
	for _, want := range []string{"board", "maya"} {
		b.keys(kb.ArrowDown)
		b.awaitText(fmt.Sprintf(`.threads a[href*="worker=%s"]`, want), "")
	}

	b.press(`.tabs [href$="/timeline"]`)
	b.awaitText("#moment", "Outcome goal_met")
	b.tabTo("#slider")
	b.keys(kb.Home + kb.ArrowRight)
	b.awaitText("#moment", "Up to this moment")
	if told := b.value("document.getElementById('moment').innerText"); strings.Contains(told, "Outcome") {
		t.Errorf("near its start, the run reads:\n%s", told)
	}
	b.press("#play")
	b.awaitText("#moment", "Budget request")

	opened := chromedp.WaitNewTarget(b.ctx, func(info *target.Info) bool { return strings.Contains(info.URL, "northwind-post.localhost") })
	b.press("#site")
	site := newTab(t, b.ctx, chromedp.WithTargetID(<-opened))
	site.awaitText("body", "The Lantern")
	if opener := site.value("window.opener"); opener != "null" {
		t.Errorf("the site has a handle on the UI: %s", opener)
	}
	for address, want := range map[string]int{dev.uiAddress(): 1, site.value("location.href"): 0} {
		sent, err := chromedp.Call(b.ctx, cdpnetwork.GetCookies, cdpnetwork.GetCookiesParams{URLs: []string{address}})
		check(t, err)
		if len(sent.Cookies) != want {
			t.Errorf("the browser has %d cookies for %s", len(sent.Cookies), address)
		}
	}
}

// markup is hostile HTML that reveals any failure to escape it. If a browser parses it, an element of class "pwn" appears, and if
// its scripts run, they write to the console.
const markup = `"'><img class=pwn src=/x onerror=console.log(1)><script>console.log(2)</script>`

const hostileScript = `vars:
  markup: |-
    ` + markup + `
rules:
- role: ceo
  mail: {from: board, subject: '^Task (?P<task>T\d+):'}
  do:
  - write: [logo.svg, page.html, notes.md]
  - {call: publish_file, with: {file: logo.svg, path: "board/a'onload'(&lt).svg"}}
  - {call: publish_file, with: {file: page.html, path: board/page.html}}
  - {call: publish_file, with: {file: notes.md, path: board/notes.md, note: "{{markup}}"}}
  - {call: update_task, with: {task: "{{task}}", state: in_progress, note: "{{markup}}"}}
  - {call: request_access, with: {resource: git, level: write, reason: "{{markup}}"}}
- role: ceo
  mail: {subject: '^Access granted'}
  do:
  - run: |
      git init -q code && cd code && git checkout -q -b '<img/class=pwn/src=x>'
      echo "$markup" > '<img class=pwn src=x onerror=console.log(3)>' && git add -A
      git commit -q -m "$markup" -m "$markup" && git push -q "$GIT_URL" HEAD
  - {call: send_mail, with: {to: [board], subject: "{{markup}}", body: "{{markup}}"}}
files:
  logo.svg: <svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="console.log(4)"><script>console.log(5)</script></svg>
  page.html: "{{markup}}"
  notes.md: |
    # {{markup}}
    {{markup}}

    [link](javascript:console.log(6)) ![picture](/x) <a class=pwn href="javascript:console.log(7)">
`

func TestBrowserRunsNothingThatWorkersWrote(t *testing.T) {
	t.Parallel()
	dev, b := sealedDev(t)
	const firm = "/firms/harbor-light"
	dev.holdco("firm", "start", scriptedFirm(t, hostileScript, "company: Harbor Light Media", "company: |-\n  "+markup, "mode: auto", "mode: human")).ok()
	v := dev.visitor(dev.uiAddress(), "--role", "admin")
	b.open(v.base + firm)
	b.awaitText("#item-R1", markup)
	b.press("#item-R1 [value=approve]")
	b.awaitText(".item.mail h3", markup)
	dev.holdco("sandbox", "shell", "harbor-light.ines", "--", "printf", `\033]8;;javascript:console.log(8)\033\\%s`, markup).ok()
	v.awaitText(firm+"/vms", "A shell on Ines")
	pages := v.crawl("/")
	shows(t, pages, "/", markup)
	shows(t, pages, firm+"/mail", "<h3>"+markup)
	shows(t, pages, firm+`/code/\w+`, "<h2>"+markup, "<img class=pwn src=x onerror=console.log(3)>")
	shows(t, pages, firm+`/download/board/a.*\.svg.*`, "<svg")

	// Pages have two defences: escaping, and the Content Security Policy (CSP). First test the CSP alone, by inserting unescaped
	// markup into a page. Then turn the CSP off, so that the rest tests the escaping alone.
	plant := func() { b.value(`document.body.insertAdjacentHTML("beforeend", %q)`, markup) }
	awaitError := func(text string) {
		t.Helper()
		var errors string
		eventually(t, "the console has "+text, func() bool {
			errors += b.takeErrors()
			return strings.Contains(errors, text) && strings.Contains(errors, "404")
		})
	}
	plant()
	awaitError("Content Security Policy")
	_, err := chromedp.Call(b.ctx, page.SetBypassCSP, page.SetBypassCSPParams{Enabled: true})
	check(t, err)
	b.open(v.base + "/kickoff")
	plant()
	awaitError("console.log(1)")

	for path := range pages {
		if strings.Contains(path, "/download/") || strings.HasSuffix(path, "/cast") {
			response, _ := v.get(path)
			contains(t, response.Header.Get("Content-Disposition")+response.Header.Get("Content-Security-Policy"), "attachment", "sandbox")
			continue
		}
		b.open(v.base + path)
		if strings.Contains(path, "/recordings/") {
			b.awaitText("#screen", "onerror")
		}
		if strings.HasSuffix(path, ".svg") && b.value(`document.querySelector(".picture img").naturalWidth`) != "40" {
			t.Errorf("%s does not show the picture", path)
		}
		if found := b.value(`document.querySelectorAll('[class^=pwn], body script, [href^=javascript], .markdown img').length`); found != "0" {
			t.Errorf("%s has %s elements that a worker wrote", path, found)
		}
		if errors := b.takeErrors(); errors != "" {
			t.Errorf("%s gives\n%s", path, errors)
		}
	}

	// A worker or a drive file may not have markup as its name, and the error message, which quotes the name, must escape it.
	b.open(v.base + "/kickoff")
	b.fill("company", "Second")
	b.fill("ceo.name", markup)
	b.fill("task", "Ship.")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[name=references]"), []string{write(t, "<img class=pwn src=x onerror=console.log(9)>", "x")}))
	b.press("#kickoff .primary")
	b.awaitText(`[name="ceo.name"] + .error`, "<img class=pwn")
	b.value(`document.activeElement.value = "Maya"`)
	b.press("#kickoff .primary")
	b.awaitText(`[name=references] + .error`, "<img class=pwn")
	if errors := b.takeErrors(); strings.Count(errors, "status of 400") != 2 || strings.Count(errors, "\n") != 1 {
		t.Errorf("two refusals give\n%s", errors)
	}
}

func TestBrowserReconnects(t *testing.T) {
	t.Parallel()
	dev, b := sealedDev(t)
	dev.holdco("firm", "start", firmFile(t, "mode: auto", "mode: human")).ok()
	b.press(`#firm-harbor-light a`)
	b.awaitText("#item-B1", "Budget request")
	b.press("#writing summary")
	b.fill("subject", "Half a thought")

	dev.signal(syscall.SIGKILL)
	b.awaitText("#connection", "Reconnecting")
	dev = dev.devIn(dev.dir)
	b.awaitText("#connection", "Live")
	dev.holdco("firm", "approve", "harbor-light", "B1").ok()
	b.awaitText("#item-C1", "Background check")
	if typed := b.value("document.activeElement.value"); typed != "Half a thought" {
		t.Errorf("the field that had the focus holds %q", typed)
	}
	for line := range strings.Lines(b.takeErrors()) {
		if !strings.Contains(line, "ERR_CONNECTION") && !strings.Contains(line, "WebSocket") && !strings.Contains(line, "503") {
			t.Errorf("the console has %s", line)
		}
	}
}
