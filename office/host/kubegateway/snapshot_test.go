package kubegateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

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

// failingInDev is a fake Kubernetes API with no objects, whose requests fail in the namespace dev. If dies is set, all requests fail
// after the first such failure, as if the node had died.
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
