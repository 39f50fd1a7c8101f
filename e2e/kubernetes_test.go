//go:build full

package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/need"
)

// needNode requires the programs that a Kubernetes node runs on the namespace driver. They must be under /usr for a sandbox to
// see them.
func needNode(t *testing.T) {
	for _, program := range []string{"kubectl", "kubelet", "kube-apiserver", "etcd", "coredns", "containerd", "runc", "busybox", "nft"} {
		need.Tool(t, program)
	}
}

// kubernetesFirm writes the file of a firm that runs the shipped news-server playbook, with more keys.
func kubernetesFirm(t *testing.T, keys string) string {
	return firmFile(t, "news-portal", "news-server", "budget: 1M", "budget: 1M\nproduction: kubernetes\n"+keys)
}

// workload is the JSON of `holdco firm workloads`.
type workload struct {
	Namespace, Kind, Name, State, Reason string
	Ready                                int
	Pods                                 []struct{ Name string }
}

func (m *machine) workloads() []workload {
	m.t.Helper()
	return decode[[]workload](m.t, m.holdco("firm", "workloads", "harbor-light", "--json").ok())
}

// asNodeRoot runs a shell line as root in the firm's Kubernetes sandbox, where kubectl has an administrator's rights.
func (m *machine) asNodeRoot(line string) result {
	m.t.Helper()
	return m.holdco("sandbox", "exec", "harbor-light.cluster", "--root", "--", "sh", "-ec", line)
}

func TestFirmOnKubernetes(t *testing.T) {
	t.Parallel()
	needNode(t)
	lan := newNetwork(t)
	server := lan.machine().initServer("s1")
	other := lan.machine().join(server, "server", "s2")
	lan.machine().join(server, "agent", "desk", "--driver", "namespace", "--label", "for=people")
	rack := lan.machine().join(server, "agent", "rack", "--driver", "namespace", "--label", "for=pods")
	file := firmFile(t, "news-portal", "news-server", "isolation: namespace", "isolation: namespace\n  host_labels: {for: people}\n"+
		"production: kubernetes\ncluster: {host_labels: {for: pods}}\nscenario: {name: production-incident}")
	f, story := server.runFirm(file, 0)
	t.Log("\n" + story)
	contains(t, story, "The cluster is up on host rack", "Ines's sandbox is up", "Tomas Lind's sandbox is up on host desk", "grants Tomas Lind write on cluster",
		"Tomas Lind changes dev", "Tomas Lind is refused on prod", "Ines grants Tomas Lind admin on cluster", "Tomas Lind changes prod",
		"The product site answers", "everything in production is removed", "The product site is down: no pod answers", "The product site answers", "has recovered")
	if f.Scenario.Result != "recovered" || !slices.ContainsFunc(server.events("--kind", "tunnel"), func(e event) bool {
		return e.Detail["route"] == "cluster.harbor-light.internal" && e.Detail["to_host"] == "rack"
	}) {
		t.Errorf("the scenario is %+v, or kubectl crossed no tunnel", f.Scenario)
	}

	// The firm has ended, and its Kubernetes sandbox is kept.
	all := server.workloads()
	if len(all) != 2 || all[1].Namespace != "prod" || all[1].Kind != "Deployment" || all[1].State != "running" || len(all[1].Pods) != 1 {
		t.Fatalf("the workloads are %+v", all)
	}
	pod := all[1].Pods[0].Name
	head, page := server.visit(f.SiteURL)
	contains(t, page, "<title>The Lantern", "of the pod "+pod)
	contains(t, head.Header.Get("Content-Security-Policy"), "default-src 'self'")
	site, err := url.Parse("http://" + strings.TrimPrefix(other.loggedAddress("site"), "http://"))
	check(t, err)
	_, again := other.visit("http://harbor-light.localhost:" + site.Port() + "/")
	contains(t, again, "of the pod "+pod)
	if again == page {
		t.Error("two visits got the same page, so no process made it")
	}
	eventually(t, "the log has a visit", func() bool { return strings.Contains(other.holdco("firm", "logs", f.Name, "prod/"+pod).ok(), "url:/") })
	viewer := server.visitor("http://"+server.loggedAddress("http"), "--role", "viewer")
	contains(t, viewer.page("/firms/harbor-light/production?namespace=prod&pod="+pod), "1 of 1 ready", pod, "url:/")
	contains(t, viewer.page("/firms/harbor-light/security/decisions?action=deny&worker=tomas-lind"), "PATCH prod/configmaps/server")
	server.holdco("firm", "logs", f.Name, "prod/missing").refused(1, "not found")
	server.holdco("firm", "logs", f.Name, "kube-system/"+pod).refused(2, "dev or prod")

	t.Run("its host dies", func(t *testing.T) {
		lan.machine().join(server, "agent", "spare", "--driver", "namespace", "--label", "for=pods")
		rack.signal(syscall.SIGKILL)
		eventually(t, "another pod serves the site", func() bool {
			_, page := server.visit(f.SiteURL)
			return strings.Contains(page, "of the pod site-") && !strings.Contains(page, pod)
		})
		if all := server.workloads(); len(all) != 2 || server.sandbox("harbor-light.cluster").Host != "spare" {
			t.Errorf("the workloads are %+v", all)
		}
	})
	server.holdco("firm", "rm", f.Name).ok()
	if left := server.sandboxes(); len(left) > 0 {
		t.Errorf("these are left: %+v", left)
	}
}

func TestPipelineReleasesToKubernetes(t *testing.T) {
	t.Parallel()
	needNode(t)
	dev := newNetwork(t).machine().dev("--driver", "namespace")
	// The check needs the pods, which keep_production alone would not keep for it.
	f, story := dev.runFirm(withGoalCheck(t, kubernetesFirm(t, "release: pipeline\nkeep_production: 0s\nscenario: {name: production-incident}"), "",
		`test -d "$REPO/deploy" && curl -fsS "$SITE_URL" | grep -q "of the pod" && echo 1 > "$SCORE"`), 0)
	contains(t, story, "Tomas Lind is refused on prod", "grants Tomas Lind admin on git", "release-1", "goes to production", "The product site answers",
		"The product site is down", "release-2", "goes to production", "has recovered")
	if strings.Contains(story, "admin on cluster") || strings.Contains(story, "changes prod") {
		t.Errorf("a worker had prod:\n%s", story)
	}
	eventually(t, "the cluster is gone", func() bool { return len(dev.sandboxes()) == 0 })
	if head, _ := dev.visit(f.SiteURL); head.StatusCode != http.StatusGone {
		t.Errorf("the site answers %s", head.Status)
	}
}

func TestClusterThatFailsToBoot(t *testing.T) {
	t.Parallel()
	needNode(t)
	etcd, err := filepath.EvalSymlinks(need.Tool(t, "etcd"))
	check(t, err)
	// Only this machine's programs see the broken etcd.
	m := newNetwork(t).machine().withFile(etcd, "#!/bin/sh\necho 'wal: no space left' >&2\nexit 3\n")
	makeExecutable(t, m.prefix)
	dev := m.dev("--driver", "namespace")
	f, story := dev.runFirm(kubernetesFirm(t, ""), 1)
	contains(t, f.Reason, "The cluster's sandbox failed", "etcd keeps ending", "exit status 3", "wal: no space left")
	if f.Outcome != "infrastructure_error" || f.TokensSpent != 0 || len(dev.events("--kind", "model")) > 0 || strings.Contains(story, "Ines's sandbox") {
		t.Errorf("the firm is %+v\n%s", f, story)
	}
	contains(t, dev.holdco("firm", "show", f.Name).ok(), "etcd keeps ending", "\n  | wal: no space left\n")
	contains(t, dev.visitor(dev.uiAddress(), "--role", "viewer").page("/firms/harbor-light"), "Infrastructure error", "<pre", "wal: no space left")
	eventually(t, "the sandboxes are gone", func() bool { return len(dev.sandboxes()) == 0 })

	_, found := dev.holdco("doctor", "--fleet", "--json").doctor(1)
	contains(t, found["kubernetes namespace"].Detail, "infrastructure_error", "wal: no space left")
	if firms := decode[[]json.RawMessage](t, dev.holdco("firm", "list", "--json").ok()); len(firms) != 1 {
		t.Errorf("the doctor left its firm: %s", firms)
	}
}

// makeExecutable sets the execute permission on the file that withFile has added to a machine's command prefix.
func makeExecutable(t *testing.T, prefix []string) {
	check(t, syscall.Chmod(prefix[slices.IndexFunc(prefix, func(word string) bool { return filepath.Base(word) == "file" })], 0o755))
}
