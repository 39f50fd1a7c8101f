package kubegateway

import (
	"net/http/httptest"
	"strings"
	"testing"
)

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
