package ui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
)

// replies is a fake API, with one reply for each method. It serves the tests in which the real API would need Kubernetes or a
// long wait. Its streams never answer.
type replies map[string]proto.Message

func (r replies) Invoke(_ context.Context, method string, _, reply any, _ ...grpc.CallOption) error {
	if r[method] == nil {
		return status.Error(codes.FailedPrecondition, "the cluster is not up")
	}
	proto.Merge(reply.(proto.Message), r[method])
	return nil
}

func (replies) NewStream(ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

func (r replies) shows(t *testing.T, path string, parts ...string) {
	t.Helper()
	r[api.Engine_GetCaller_FullMethodName] = &api.Token{Role: "viewer"}
	r[api.Office_GetFirm_FullMethodName] = &api.Firm{Name: "f", Company: "F", State: "running", Production: "kubernetes", SiteUrl: "http://f.localhost/"}
	if _, given := r[api.Office_PageSteps_FullMethodName]; !given {
		r[api.Office_PageSteps_FullMethodName] = &api.StepPage{}
	}
	u, err := New(Config{Conn: r, Secret: []byte("secret"), Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	request, response := httptest.NewRequest(http.MethodGet, "http://localhost/firms/f"+path, nil), httptest.NewRecorder()
	request.Header.Set("Accept", "text/html")
	request.AddCookie(cookie(request, u.seal(session{"token", time.Now().Add(time.Hour)}), 1))
	u.ServeHTTP(response, request)
	for _, part := range parts {
		if !strings.Contains(response.Body.String(), part) {
			t.Fatalf("%s lacks %q:\n%s", path, part, response.Body)
		}
	}
}

func TestWorkloads(t *testing.T) {
	replies{}.shows(t, "/production", "the cluster is not up", "Nothing has been released")
	replies{
		api.Production_ListWorkloads_FullMethodName: &api.ListWorkloadsResponse{Workloads: []*api.Workload{
			{Namespace: "dev", Kind: "Deployment", Name: "web", State: "failing", Reason: "CrashLoopBackOff", Wanted: 1, Images: []string{"web:2"},
				Pods: []*api.Pod{{Name: "web-7d9f", State: "failing", Restarts: 4, Containers: []string{"web"}}}},
			{Namespace: "prod", Kind: "Deployment", Name: "web", State: "running", Ready: 2, Wanted: 2, Images: []string{"web:1"}},
		}},
		api.Production_GetPodLog_FullMethodName: &api.PodLog{Text: "<b>panic</b>"},
	}.shows(t, "/production?namespace=dev&pod=web-7d9f", "CrashLoopBackOff", "4 restarts", "2 of 2 ready", "container=web", "&lt;b&gt;panic")
}

func TestFrameComesBeforeALongRecord(t *testing.T) {
	replies{}.shows(t, "/security/findings", "Reading the record", "Product site")
}

func TestAPartThatFailsSaysWhy(t *testing.T) {
	replies{api.Office_PageSteps_FullMethodName: nil}.shows(t, "/timeline/moment", "the cluster is not up")
}
