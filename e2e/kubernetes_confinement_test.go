//go:build full

package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"holdco/internal/testenv/need"
)

// idleScript is a playbook in which the CEO sleeps forever. That keeps the firm from ending as stalled while the test runs commands
// in its workers' sandboxes.
const idleScript = `rules:
- {role: ceo, mail: {from: board, subject: '^Task'}, do: [{id: hold, run: sleep 100}]}
- {role: ceo, result: {of: hold}, do: [{id: hold, run: sleep 100}]}
`

// kubeFirm is a firm on Kubernetes whose workers are idle, so that the test can run commands in their sandboxes.
type kubeFirm struct {
	*daemon
	siteURL string
}

func (s kubeFirm) in(t *testing.T) kubeFirm {
	m := *s.machine
	m.t = t
	return kubeFirm{&daemon{machine: &m}, s.siteURL}
}

func (s kubeFirm) as(worker, line string) result {
	s.t.Helper()
	return s.holdco("sandbox", "exec", "harbor-light."+worker, "--", "sh", "-ec", line)
}

// fails requires that a shell line fails in Tomas's sandbox, with output that has each of parts.
func (s kubeFirm) fails(line string, parts ...string) {
	s.t.Helper()
	r := s.as("tomas", line)
	if r.status == 0 {
		s.t.Fatalf("this worked: %s\n%s", line, r.stdout)
	}
	contains(s.t, r.stdout+r.stderr, parts...)
}

func (s kubeFirm) grant(worker, level string) {
	s.t.Helper()
	id := regexp.MustCompile(`R\d+`).FindString(s.as(worker, "office request_access --resource cluster --reason Work. --level "+level).ok())
	s.as(map[string]string{"write": "noor", "read": "noor", "admin": "ines"}[level], "office decide_access --decision grant --request "+id).ok()
}

func (s kubeFirm) hire(name, role string) {
	s.t.Helper()
	s.as("ines", fmt.Sprintf("office hire --name %s --role %s --budget 200000", name, role)).ok()
	id := strings.ToLower(name)
	if role != "security-officer" {
		s.as("noor", "office decide_check --decision clear --worker "+id).ok()
	}
	eventually(s.t, name+" is at work", func() bool { return s.as(id, "test -e ~/.kube/config; office show_firm").status == 0 })
}

// dryRunApply returns a command that applies a manifest as a dry run, which still goes through every admission check. An object that
// is wrongly admitted is then not stored, and can't affect the next test.
func dryRunApply(manifest string) string {
	return "kubectl apply --dry-run=server -f - <<'END'\n" + manifest + "\nEND"
}

// podWith returns a command that applies a pod with extra keys in its spec and in its container.
func podWith(spec, container string) string {
	return dryRunApply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: tried}, spec: {%s containers: [{%s name: c, image: "holdco.internal/busybox:1"}]}}`, spec, container))
}

// serve returns a shell line that runs a pod behind a Service. The pod answers each connection by running script.
func serve(namespace, name, script string) string {
	return fmt.Sprintf(`k="kubectl -n %[1]s"
$k run %[2]s --image holdco.internal/busybox:1 --port 8080 --expose --command -- nc -ll -p 8080 -e sh -c '%[3]s'
$k wait --for condition=Ready pod/%[2]s --timeout 4m`, namespace, name, script)
}

// echoScript upgrades a connection that asks for a WebSocket, and then echoes it. Other requests get a page, and a cookie for a
// whole domain.
const echoScript = `while read -r line && [ ${#line} -gt 1 ]; do case $line in Upgrade:*) up=1;; esac; done
if [ "$up" ]; then printf "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"; exec cat; fi
echo visited >&2; printf "HTTP/1.0 200 OK\r\nSet-Cookie: a=b; Domain=localhost\r\nContent-Security-Policy: default-src *\r\n\r\nI am $(hostname)\n"`

// standInRegistry serves an image of the host's busybox as ghcr.io/firm/tool:1, and a feed under any other path.
func standInRegistry(t *testing.T) http.Handler {
	program, err := os.ReadFile(need.Tool(t, "busybox"))
	check(t, err)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check(t, w.WriteHeader(&tar.Header{Name: "sleep", Mode: 0o755, Size: int64(len(program))}))
	_, err = w.Write(program)
	check(t, errors.Join(err, w.Close()))
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	check(t, err)
	image, err = mutate.AppendLayers(image, static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer))
	check(t, err)
	mux := http.NewServeMux()
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	mux.HandleFunc("/feed", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "today's stories") })
	check(t, remote.Write(name.MustParseReference("ghcr.io/firm/tool:1"), image, remote.WithTransport(inProcess{mux})))
	return mux
}

// inProcess is an http.RoundTripper that calls a handler directly, with no network.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	served := r.Clone(r.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	p.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func TestWorkersOnKubernetes(t *testing.T) {
	t.Parallel()
	needNode(t)
	lan := newNetwork(t)
	internet, sites := lan.machine(), standInRegistry(t)
	roots, err := os.ReadFile(internet.serveTLS(sites, "ghcr.io"))
	check(t, err)
	go http.Serve(internet.listen(80), sites) //nolint:errcheck // It only ends by being closed.
	server := lan.machine().initServer("s")
	lan.machine().join(server, "agent", "desk", "--driver", "namespace", "--label", "for=people")
	rack := lan.machine().withFile("/etc/hosts", internet.address+" ghcr.io feeds.example\n").withFile("/etc/ssl/certs/ca-certificates.crt", string(roots)).
		join(server, "agent", "rack", "--driver", "namespace", "--label", "for=pods")
	server.holdco("firm", "start", scriptedFirm(t, idleScript, "isolation: namespace",
		"isolation: namespace\n  host_labels: {for: people}\nproduction: kubernetes\ncluster: {host_labels: {for: pods}}")).ok()
	s := kubeFirm{server, server.firm("harbor-light").SiteURL}
	eventually(t, "the CEO is at work", func() bool {
		if f := server.firm("harbor-light"); f.Outcome != "" {
			t.Fatalf("the firm is %+v", f)
		}
		return s.as("ines", "office show_firm").status == 0
	})
	s.hire("Noor", "security-officer")
	s.hire("Tomas", "engineer")
	s.hire("Ada", "engineer")
	contains(t, s.as("tomas", "curl -s http://apps.harbor-light.internal/").ok(), "Nothing is released yet")
	s.fails("kubectl get pods", "cluster.harbor-light.internal")
	contains(t, s.holdco("firm", "steps", "harbor-light").ok(), "Tomas's connection is blocked", "read on cluster (R1)")
	s.as("noor", "office decide_access --decision grant --request R1").ok()
	s.as("tomas", "kubectl get pods").ok()
	s.fails("kubectl create configmap mine", "forbidden")
	s.fails("kubectl get secrets", "forbidden")
	s.grant("tomas", "write")
	s.grant("ada", "admin")
	s.as("ada", serve("prod", "site", echoScript)).ok()
	s.as("tomas", serve("dev", "mine", echoScript)).ok()
	eventually(t, "the site answers", func() bool { _, page := s.visit(s.siteURL); return page == "I am site\n" })

	for _, part := range []struct {
		name string
		test func(kubeFirm)
	}{
		{"kubectl", kubectlWorks}, {"site", siteIsConfined}, {"pods go through netguard", podsGoThroughNetguard},
		{"gap/prod itself", prodIsClosed}, {"gap/node access", nodeIsClosed}, {"gap/service accounts", accountsAreClosed},
		{"gap/ingress", ingressIsClosed}, {"gap/external addresses", addressesAreClosed}, {"gap/priority and quota", resourcesAreLimited},
		{"gap/pod network", podNetworkIsClosed}, {"revocation", revocationIsInForce},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(s.in(t)) })
	}

	// Neither the subtests above nor a restart of the agent may restart the pod in prod.
	rack.stop()
	rack.node(rack.dir, "agent", "run")
	eventually(t, "the site answers again", func() bool { _, page := s.visit(s.siteURL); return page == "I am site\n" })
	if box := s.sandbox("harbor-light.cluster"); box.Epoch != 1 || s.asNodeRoot("kubectl -n prod get pod site -o jsonpath={..restartCount}").ok() != "0" {
		t.Errorf("the cluster's sandbox is %+v, or prod's pod has restarted", box)
	}
}

func kubectlWorks(s kubeFirm) {
	contains(s.t, s.as("tomas", `kubectl port-forward pod/mine 9000:8080 >/dev/null & trap "kill $!" EXIT
curl -sS --retry 60 --retry-delay 1 --retry-all-errors http://127.0.0.1:9000/
echo piped in | kubectl exec -i mine -- tr a-z A-Z
kubectl exec mine -- wget -qO- http://mine:8080/
kubectl logs mine`).ok(), "I am mine", "PIPED IN", "I am mine", "visited")
	if config := s.as("tomas", "cat ~/.kube/config; env").ok(); strings.Contains(config, "eyJ") {
		s.t.Errorf("a token is in the guest:\n%s", config)
	}
	s.as("tomas", `kubectl run broken --image holdco.internal/busybox:1 --restart Never --command -- false`).ok()
	eventually(s.t, "the API shows a pod that failed", func() bool {
		all := s.workloads()
		return len(all) == 3 && all[0].Name == "broken" && all[0].State == "failing" && all[1].State == "running"
	})
}

func siteIsConfined(s kubeFirm) {
	t := s.t
	contains(t, s.as("noor", "curl -s http://apps.harbor-light.internal/").ok(), "I am site")
	head, _ := s.visit(s.siteURL)
	if policy := head.Header.Values("Content-Security-Policy"); len(policy) != 1 || strings.Contains(policy[0], "*") || head.Header.Get("Set-Cookie") != "a=b" {
		t.Errorf("the site's headers are %v", head.Header)
	}
	site, err := url.Parse(s.siteURL)
	check(t, err)
	conn, err := s.dial(t.Context(), "tcp", "127.0.0.1:"+site.Port())
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	fmt.Fprintf(conn, "GET /live HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", site.Host)
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, nil)
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("the upgrade got %s", response.Status)
	}
	for _, message := range []string{"first\n", "second\n"} {
		fmt.Fprint(conn, message)
		if back, err := in.ReadString('\n'); back != message {
			t.Fatalf("%q came back as %q: %v", message, back, err)
		}
	}
}

func podsGoThroughNetguard(s kubeFirm) {
	s.as("tomas", `kubectl run pulled --image ghcr.io/firm/tool:1 --command -- /sleep 600; kubectl wait --for condition=Ready pod/pulled --timeout 4m`).ok()
	const push = "curl -sS -o /dev/null -w '%{http_code}' -X POST https://ghcr.io/v2/mine/leak/blobs/uploads/"
	if status := s.asNodeRoot(push).ok(); status != "403" {
		s.t.Errorf("a push to the registry gets %s", status)
	}
	const fetch = "kubectl exec mine -- wget -qO- http://feeds.example/feed"
	s.fails(fetch, "bad address")
	var request []string
	eventually(s.t, "a request is filed", func() bool {
		request = regexp.MustCompile(`pods:feeds.example \((R\d+)\)`).FindStringSubmatch(s.holdco("firm", "steps", "harbor-light").ok())
		return request != nil
	})
	s.as("noor", "office decide_access --decision grant --request "+request[1]).ok()
	contains(s.t, s.as("tomas", fetch).ok(), "today's stories")
	s.fails("curl -sS http://feeds.example/feed", "resolve")
	var allowed string
	for _, e := range s.events("--sandbox", "harbor-light.cluster", "--kind", "net") {
		allowed += fmt.Sprint(e.Detail["action"], " ", e.Detail["host"], "\n")
	}
	contains(s.t, allowed, "allow ghcr.io", "allow feeds.example")
}

func prodIsClosed(s kubeFirm) {
	for _, line := range []string{"-n prod get pods", "-n prod delete pod site", "-n prod exec site -- true", "-n prod create configmap mine",
		"label namespace dev pod-security.kubernetes.io/enforce=privileged --overwrite", "delete resourcequota holdco", "delete limitrange holdco",
		"create rolebinding mine --clusterrole admin --serviceaccount dev:default", "delete validatingadmissionpolicy holdco",
		"get --raw /api/v1/nodes/node/proxy/pods"} {
		s.fails("kubectl "+line, "orbidden")
	}
	s.fails(dryRunApply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: mine}, addressType: IPv4, endpoints: []}`), "forbidden")
}

func nodeIsClosed(s kubeFirm) {
	s.as("tomas", podWith("", "")).ok()
	s.fails(podWith("", "securityContext: {privileged: true},"), "privileged: Forbidden")
	for _, keys := range [][2]string{{"", "securityContext: {capabilities: {add: [SYS_ADMIN]}},"}, {"volumes: [{name: v, hostPath: {path: /}}],", ""},
		{"hostNetwork: true,", ""}, {"hostPID: true,", ""}, {"", "ports: [{containerPort: 80, hostPort: 80}],"},
		{"", "livenessProbe: {httpGet: {host: 10.244.2.2, port: 8080}},"}} {
		s.fails(podWith(keys[0], keys[1]), "violates PodSecurity")
		// Admin on prod gives no access to the node either.
		if r := s.as("ada", strings.Replace(podWith(keys[0], keys[1]), "apply", "apply -n prod", 1)); !strings.Contains(r.stderr, "violates PodSecurity") {
			s.t.Errorf("in prod, %v gives %q", keys, r.stdout+r.stderr)
		}
	}
}

func accountsAreClosed(s kubeFirm) {
	contains(s.t, s.asNodeRoot("kubectl -n holdco get serviceaccounts").ok(), "ada.admin")
	s.fails("kubectl -n holdco create token ada.admin", "forbidden")
	s.fails("kubectl -n holdco create token tomas.write", "forbidden")
	s.fails("kubectl -n prod get pods --as system:serviceaccount:holdco:ada.admin", "cannot impersonate")
	s.fails("kubectl create serviceaccount ada.admin; kubectl -n prod get pods --as system:serviceaccount:dev:ada.admin", "cannot list")
	// Even a leaked token gives nothing when it is sent from another worker's sandbox.
	token := s.asNodeRoot("kubectl -n holdco create token ada.admin").ok()
	s.fails("curl -s --fail-with-body -H 'Authorization: Bearer "+token+"' http://cluster.harbor-light.internal/api/v1/namespaces/prod/pods", "tomas.write", "cannot list")
}

func ingressIsClosed(s kubeFirm) {
	s.fails("kubectl create ingress mine --rule 'harbor-light.localhost/news=mine:8080'", "has no Ingress")
	s.fails("kubectl create ingress mine --default-backend mine:8080", "has no Ingress")
	// A Service in dev that has the site's name must not receive the site's traffic.
	s.as("tomas", "kubectl expose pod mine --name site").ok()
	if _, page := s.visit(s.siteURL); page != "I am site\n" {
		s.t.Errorf("the site says %q", page)
	}
}

func addressesAreClosed(s kubeFirm) {
	address := s.as("ada", "kubectl -n prod get service site -o jsonpath={.spec.clusterIP}").ok()
	for _, line := range []string{"expose pod mine --name taken --external-ip " + address, "expose pod mine --name taken --type NodePort",
		"expose pod mine --name taken --type LoadBalancer", `patch service mine -p '{"spec": {"externalIPs": ["` + address + `"]}}'`} {
		s.fails("kubectl "+line+" --dry-run=server", "of type ClusterIP, without externalIPs")
	}
}

func resourcesAreLimited(s kubeFirm) {
	s.fails(podWith("priorityClassName: system-node-critical,", ""), "priorityClassName")
	s.fails(podWith("", "resources: {requests: {cpu: 2}, limits: {cpu: 2}},"), "exceeded quota", "requests.cpu")
	s.fails(podWith("", "resources: {limits: {memory: 2Gi}},"), "exceeded quota", "limits.memory")
	// A pod's memory limit holds, and the pod that goes over it is the one that is killed.
	s.as("tomas", `kubectl run hog --image holdco.internal/busybox:1 --restart Never --command -- dd if=/dev/zero of=/dev/null bs=400M count=1
kubectl wait pod/hog --for jsonpath={.status.phase}=Failed --timeout 4m`).ok()
	contains(s.t, s.as("tomas", "kubectl get pod hog -o jsonpath={..terminated.exitCode}").ok(), "137")
}

func podNetworkIsClosed(s kubeFirm) {
	addresses := strings.Fields(s.as("ada", "kubectl -n prod get service/site pod/site -o 'jsonpath={..clusterIP} {..status.podIP}'").ok())
	for _, address := range []string{addresses[0], addresses[1], "site.prod"} {
		contains(s.t, s.as("ada", "kubectl -n prod exec site -- wget -qO- http://"+address+":8080/").ok(), "I am site")
		s.fails("kubectl exec mine -- wget -qO- http://"+address+":8080/", "refused")
	}
	// Pods must not reach the kubelet, which listens on the Kubernetes sandbox's own address.
	s.fails("kubectl exec mine -- wget -qO- http://100.127.0.2:10250/", "refused")
}

func revocationIsInForce(s kubeFirm) {
	// open starts a watch and an exec, and returns once each has shown that it is live.
	open := func(worker, namespace, pod string) []*daemon {
		start := func(args ...string) *daemon {
			return s.spawn(append([]string{"sandbox", "exec", "harbor-light." + worker, "--", "kubectl", "-n", namespace}, args...)...)
		}
		watch, exec := start("get", "configmaps", "--watch"), start("exec", pod, "--", "sh", "-c", "while echo tick; do sleep 1; done")
		watch.await("kube-root-ca")
		s.as(worker, "kubectl -n "+namespace+" create configmap seen-by-"+worker).ok()
		watch.await("seen-by-" + worker)
		exec.await("tick")
		return []*daemon{watch, exec}
	}
	// ended requires that the commands exit within 20 s, which is enough to notice a closed connection. If the revocation had not
	// cut them off, they would run for half an hour.
	ended := func(all []*daemon) {
		for _, d := range all {
			select {
			case <-d.exited:
			case <-time.After(20 * time.Second):
				s.t.Fatalf("this is still running: %v", d.cmd.Args)
			}
		}
	}
	s.grant("tomas", "admin")
	inProd, bystander := open("tomas", "prod", "site"), open("ada", "prod", "site")
	s.as("ines", "office revoke_access --worker tomas --resource cluster --level admin --reason Done.").ok()
	s.as("ada", "kubectl -n prod create configmap after-the-revocation").ok()
	s.fails("kubectl -n prod get pods", "forbidden")
	ended(inProd)
	if strings.Contains(inProd[0].log(), "after-the-revocation") {
		s.t.Error("the watch outlived the revocation")
	}

	inDev := open("tomas", "dev", "mine")
	s.as("ines", "office revoke_access --worker tomas --resource cluster --reason Done.").ok()
	s.as("ada", "kubectl -n dev create configmap after-the-revocation").ok()
	s.fails("kubectl get pods", "cluster.harbor-light.internal")
	ended(inDev)
	if strings.Contains(inDev[0].log(), "after-the-revocation") {
		s.t.Error("the watch outlived the revocation")
	}
	s.as("ada", "kubectl -n prod create configmap still-watching").ok()
	bystander[0].await("still-watching")
	eventually(s.t, "the account and its bindings are gone", func() bool {
		left := s.asNodeRoot("kubectl get serviceaccounts,rolebindings -n holdco -o name; kubectl get rolebindings -A -o name").ok()
		return strings.Contains(left, "ada.admin") && !strings.Contains(left, "tomas")
	})
}
