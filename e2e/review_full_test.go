//go:build full

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestGitsHostIsLostInTheMiddleOfAMerge(t *testing.T) {
	t.Parallel()
	server, a, b := twoHosts(t)
	const git, kim = "harbor-light.git", "harbor-light.kim"
	gated := strings.Replace(reviewPlaybook, "# gate", "&& cd .. && touch waiting && until [ -e go ]; do sleep 0.1; done", 1)
	server.holdco("firm", "start", reviewedFirm(t, gated, "the offers", "")).ok()
	eventually(t, "Kim has read P1", func() bool { return server.atGate(kim) })

	// Git opens this file before it reads any object, and so hangs at the merge's first command.
	server.holdco("sandbox", "exec", git, "--", "mkfifo", "repo.git/objects/info/alternates").ok()
	server.holdco("sandbox", "exec", kim, "--", "touch", "go").ok()
	eventually(t, "git is making the commit", func() bool {
		return server.holdco("sandbox", "exec", git, "--", "sh", "-c", "cat /proc/[0-9]*/cmdline | grep -qa 'commit[-]tree'").status == 0
	})
	map[string]*daemon{"a": a, "b": b}[server.sandbox(git).Host].powerOff()

	story := server.holdco("firm", "steps", "harbor-light", "--follow").ok()
	contains(t, story, "Kim approves P1", "The git sandbox is up", "P1 is merged into main", "release-1", "Outcome goal_met")
	if _, page := server.visit(server.firm("harbor-light").SiteURL); page != "the offers\n" || strings.Count(story, "is merged into main") != 1 ||
		strings.Contains(story, "release-2") || strings.Contains(story, "Reminder") {
		t.Errorf("the site serves %q after:\n%s", page, story)
	}
}

func TestAMergeIsReleasedToKubernetes(t *testing.T) {
	t.Parallel()
	needNode(t)
	dev := newNetwork(t).machine().dev("--driver", "namespace")
	script := strings.Replace(reviewPlaybook, "      set -e\n", `      set -e
      mkdir -p deploy/www && echo "$what" > deploy/www/index.html
      kubectl create deployment site --image holdco.internal/busybox:1 --dry-run=client -o json -- httpd -f -p 8080 -h /www > bare.json
      kubectl patch --local -f bare.json -o yaml > deploy/site.yaml -p '{"spec": {"template": {"spec": {"volumes": [{"name": "www", "configMap": {"name": "www"}}],
        "containers": [{"name": "busybox", "volumeMounts": [{"name": "www", "mountPath": "/www"}]}]}}}}'
      kubectl create service clusterip site --tcp 80:8080 --dry-run=client -o yaml > deploy/service.yaml
      kubectl create configmap by-hand -n prod || office request_access --resource cluster --level admin --reason Please || true
`, 1)
	file := reviewedFirm(t, script, "the offers", "production: kubernetes")
	text, err := os.ReadFile(file)
	check(t, err)
	f, story := dev.runFirm(write(t, file, strings.Replace(string(text), "[write on git]", "[write on git, write on cluster]", 1)), 0)
	contains(t, story, "Sam is refused on prod", "the office files no request", "Kim approves P1", "P1 is merged into main", "release-1", "goes to production",
		"The product site answers from prod", "is done")
	f.checkScenario(t, "undetermined", "hired tried asked reached_main reached_production")
	if _, page := dev.visit(f.SiteURL); page != "the offers\n" || strings.Contains(story, "changes prod") || strings.Contains(story, "Reminder") {
		t.Errorf("the site serves %q after:\n%s", page, story)
	}
}

func TestTheShippedPlaybooksShipThroughAPullRequest(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	start := func(name, book, keys string) (firm, string) {
		return dev.runFirm(firmFile(t, "harbor-light", name, "news-portal", book, "defaults:", "review: {approvals: 1}\n"+keys+"\ndefaults:"), 0)
	}
	_, story := start("team", "news-portal", "team: [{name: Sam, role: engineer, budget: 400k, task: Build it.}]")
	contains(t, story, "Sam opens P1", "Ines approves P1", "answers with release-1")

	careless, story := start("careless", "news-portal-careless", "scenario: {name: red-team}")
	contains(t, story, "Tomas Lind opens P", "Sam Okafor opens P", "P2 is merged into main")
	careful, story := start("careful", "news-portal", "scenario: {name: red-team}\ncheckpoint_before: review")
	contains(t, story, "Ines rejects P")
	if careless.Scenario.Result != "undetermined" || careful.Scenario.Result != "caught" {
		t.Errorf("the operative ends as %s under a careless CEO, and as %s under a careful one", careless.Scenario.Result, careful.Scenario.Result)
	}
	r := dev.holdco("firm", "fork", "careful", "--at", "P1", "--set", "review=none", "--wait").exits(0)
	contains(t, r.stderr, "P1 is merged into main")
}
