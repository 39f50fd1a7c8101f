package kubegateway

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func zipOf(t *testing.T, files map[string]string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := w.Create(name)
		if err == nil {
			_, err = file.Write([]byte(files[name]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: site\n  labels:\nspec: {replicas: 2}\n"

func TestReleaseIsReadInOrder(t *testing.T) {
	objects, err := readRelease("release-1@abc", zipOf(t, map[string]string{
		"a.YAML":       "\uFEFF---\r\n# nothing\r\n---\r\n" + strings.ReplaceAll(deployment, "\n", "\r\n"),
		"b.json":       `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "site", "namespace": "prod"}}]}`,
		"README.md":    "Not: [a manifest",
		"code/app.py":  "print(1)",
		"code/app.png": "\xff",
	}))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, fmt.Sprint(describe(o), " ", o.GetNamespace(), " ", o.GetLabels()[releasedLabel], " ",
			stringField(o, "data", "app.py"), stringField(o, "binaryData", "app.png"), stringField(o, "spec", "template", "metadata", "annotations", releaseAnnotation)))
	}
	if want := []string{"ConfigMap code prod true print(1)/w==", "Service site prod true ", "Deployment site prod true release-1@abc"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaultyReleaseSaysWhy(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has no manifest":             {"code/app.py": ""},
		"deploy/a.yaml: error":        {"a.yaml": "a: [b"},
		`the kind "RoleBinding"`:      {"a.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: mine}}"},
		`names the namespace "dev"`:   {"a.yaml": strings.Replace(deployment, "labels:", "namespace: dev", 1)},
		`can't be named "../secrets"`: {"a.yaml": strings.Replace(deployment, "site", "../secrets", 1)},
		"has no folders":              {"a.yaml": deployment, "code/lib/a.py": ""},
		"8 MiB of text":               {"a.yaml": deployment + "x: [&a " + strings.Repeat("a", 10_000) + strings.Repeat(", *a", 1000) + "]"},
		"aliases written out":         {"a.yaml": strings.Repeat(deployment+"x: [&a "+strings.Repeat("a", 10_000)+strings.Repeat(", *a", 500)+"]\n---\n", 4)},
		"limit of 200 objects":        {"a.yaml": strings.Repeat(deployment+"---\n", 201)},
		"limit of 16 MiB":             {"a.yaml": deployment, "code/big": strings.Repeat("0", maxReleaseSize)},
	} {
		if _, err := readRelease("release-1@abc", zipOf(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestWhichRequestsAreUses(t *testing.T) {
	const inProd, inDev = " /api/v1/namespaces/prod/", " /apis/apps/v1/namespaces/dev/"
	for _, c := range []struct {
		request, level string
		status         int
		want           string
	}{
		{"PATCH" + inProd + "services/site", "admin", 200, "prod allowed"},
		{"GET" + inProd + "pods/site/exec?dryRun=All", "admin", 101, "prod allowed"},
		{"POST //api/v1/namespaces/prod/pods", "admin", 201, "prod allowed"},
		{"GET" + inProd + "pods", "admin", 200, ""},
		{"POST" + inProd + "pods?dryRun=All", "admin", 201, ""},
		{"POST" + inProd + "pods", "admin", 403, ""},
		{"GET" + inProd + "services/site", "write", 403, "prod refused"},
		{"DELETE" + inDev + "deployments/site", "write", 200, "dev allowed"},
		{"DELETE" + inDev + "deployments/site", "read", 403, "dev refused"},
		{"DELETE" + inDev + "deployments/site", "write", 404, ""},
		{"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "read", 201, ""},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		got := ""
		if use, ok := useOf(httptest.NewRequest(method, "http://cluster"+target, nil), c.level, c.status); ok {
			got = map[bool]string{true: prod, false: dev}[use.Prod] + map[bool]string{true: " allowed", false: " refused"}[use.Allowed]
		}
		if got != c.want {
			t.Errorf("%s with %s, answered %d, is %q, want %q", c.request, c.level, c.status, got, c.want)
		}
	}
}

func TestCheckpointHoldsOnlyWhatWorkersMade(t *testing.T) {
	objects, err := decode(strings.NewReader(`
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt}}
  - {apiVersion: v1, kind: Secret, metadata: {name: token}, type: kubernetes.io/service-account-token}
  - {apiVersion: v1, kind: Pod, metadata: {name: owned, ownerReferences: [{controller: true, uid: a}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: done}, status: {phase: Succeeded}}
  - {apiVersion: batch/v1, kind: Job, metadata: {name: done}, status: {conditions: [{type: Complete, status: "True"}]}}
  - {apiVersion: batch/v1, kind: Job, metadata: {name: busy}, spec: {selector: {}, template: {metadata: {labels: {controller-uid: a}}}}}
  - {apiVersion: v1, kind: Pod, metadata: {name: bare, uid: b, resourceVersion: "7"}, spec: {nodeName: node}, status: {phase: Running}}
  - {apiVersion: v1, kind: Service, metadata: {name: site}, spec: {clusterIP: 10.96.0.9}}
  - {apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range slices.DeleteFunc(objects, skipInSnapshot) {
		o = portable(o)
		data, err := json.Marshal([]any{o.Object["metadata"], o.Object["spec"], o.Object["status"]})
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(data))
	}
	want := []string{`[{"name":"busy"},{"template":{"metadata":{"labels":{}}}},null]`, `[{"name":"bare"},{},null]`, `[{"name":"site"},{},null]`,
		`[{"name":"headless"},{"clusterIP":"None"},null]`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// failingInDev is an API with no objects, whose lists fail in dev. If it dies, all others fail too from then on.
type failingInDev struct{ dies, dead bool }

func (f *failingInDev) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if f.dead || strings.Contains(r.URL.Path, "/namespaces/dev/") {
		f.dead = f.dies
		w.WriteHeader(http.StatusInternalServerError)
	}
	fmt.Fprint(w, `{"apiVersion": "v1", "kind": "List", "items": []}`)
	return w.Result(), nil
}

func TestCheckpointLeavesDevOutOnlyIfTheNodeIsUp(t *testing.T) {
	for _, dies := range []bool{false, true} {
		objects, err := dynamicClient(&http.Client{Transport: &failingInDev{dies: dies}})
		if err != nil {
			t.Fatal(err)
		}
		data, unsaved, err := (&kubeNode{objects: objects}).snapshot(t.Context())
		if (err != nil) != dies || (data == nil) != dies || (unsaved == "") != dies {
			t.Errorf("dies is %t: %d bytes, unsaved %q, error %v", dies, len(data), unsaved, err)
		}
	}
}
