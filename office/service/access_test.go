package service_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/token"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
	"holdco/server"
)

// caller holds the credentials with which a test calls: a token, a certificate, or neither.
type caller struct {
	token    string
	identity *pki.Identity
}

// accessRig is a cluster for testing who may call each method. Its firm, acme, has already ended, and its sandboxes with
// plugins have already failed. So an allowed call changes nothing that would affect the answer to a later call.
type accessRig struct {
	cluster
	callers   map[string]caller
	agent     *node.Ports
	reference *api.Blob
	// sandboxes maps a plugin's name to its sandbox. The sandbox under "" has no plugin, is running, and has a route to itself.
	sandboxes map[string]*wire.Placement
}

func newAccessRig(t *testing.T) accessRig {
	c, ctx := start(t), t.Context()
	r := accessRig{cluster: c, reference: must(api.Upload(ctx, c, strings.NewReader("for acme alone"))), sandboxes: map[string]*wire.Placement{}}
	spec := specfile.Demo("acme")
	spec.References = []*api.Reference{{Name: "notes.txt", Blob: r.reference}}
	must(c.StartFirm(ctx, spec))
	must(c.CancelFirm(ctx, &api.Name{Name: "acme"}))

	holding := c.join("holder")
	for _, plugin := range []string{"", officerpc.WorkerPlugin, officerpc.GitPlugin, officerpc.KubePlugin, officerpc.ScorerPlugin} {
		name := "stray-" + plugin
		wiring := &wire.Wiring{Attendant: plugin, Routes: []*wire.Route{{Name: "itself", Sandbox: name}}}
		must(0, c.Engine.Update(ctx, func(tx *fsm.Tx) error {
			return server.AddSandbox(tx, name, "acme", &api.Profile{Isolation: "namespace"}, wiring)
		}))
		r.sandboxes[plugin] = c.placed(name, "holder")
		must(holding.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: r.sandboxes[plugin], State: wire.Running}))
		if plugin != "" {
			must(holding.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: r.sandboxes[plugin], State: wire.Failed}))
		}
	}
	r.callers = map[string]caller{
		nobody: {}, agentToken: {token: c.Token("agent", "")}, serverToken: {token: c.Token("server", "")},
		viewer: {token: c.Token("viewer", "")}, board: {token: c.Token("board", "")}, admin: {token: c.Token("admin", "")},
		thisFirm: {token: c.Token("board", "acme")}, otherFirm: {token: c.Token("board", "other")},
		holder: {identity: holding.Identity}, otherAgent: {identity: c.join("other").Identity}, removed: {identity: c.join("removed").Identity},
		aServer: {identity: c.Folder.Identity},
	}
	must(c.RemoveHost(ctx, &api.RemoveHostRequest{Name: "removed"}))
	r.agent = c.StartIdleAgent("real").Ports
	return r
}

func (r accessRig) connectAs(who caller, role string, port *node.Ports) grpc.ClientConnInterface {
	config := pki.Pinned(r.Folder.Identity.Pin(), pki.Peer{Role: role}, pki.GRPC)
	if who.identity != nil {
		config = who.identity.ClientTLS(pki.Peer{Role: role}, pki.GRPC)
	}
	return testcluster.Dial(r.T, []string{node.Local(port.TLS)}, rpc.Options{Token: who.token, TLS: config})
}

func shortName(method protoreflect.MethodDescriptor) string {
	return fmt.Sprint(method.Parent().Name(), ".", method.Name())
}

// everyMethod lists the methods of all of Holdco's gRPC services. It reads the Protobuf registry, so it can't miss a new service.
func everyMethod() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j := range file.Services().Get(i).Methods().Len() {
				if strings.HasPrefix(string(file.Package()), "holdco.") {
					methods = append(methods, file.Services().Get(i).Methods().Get(j))
				}
			}
		}
		return true
	})
	return methods
}

// nameFor returns the name to put in a method's request. That is acme, except for DeleteFirm, which must not delete acme.
func nameFor(method string) string {
	if method == "Office.DeleteFirm" {
		return "absent"
	}
	return "acme"
}

func newMessage(kind protoreflect.MessageDescriptor) protoreflect.Message {
	return must(protoregistry.GlobalTypes.FindMessageByName(kind.FullName())).New()
}

func (r accessRig) sandboxFor(method protoreflect.MethodDescriptor) *wire.Placement {
	switch {
	case method.Parent().Name() == "Clusters":
		return r.sandboxes[officerpc.KubePlugin]
	case method.Parent().Name() == "Scorers":
		return r.sandboxes[officerpc.ScorerPlugin]
	case slices.Contains([]protoreflect.Name{"GetRepository", "GitUp", "Authorize", "Pushed", "PushRefused", "Released", "GetReviewOrders", "BranchesListed", "Merged"}, method.Name()):
		return r.sandboxes[officerpc.GitPlugin]
	}
	return r.sandboxes[officerpc.WorkerPlugin]
}

// request builds a minimal request for a method. Most requests only name the firm or the sandbox.
func (r accessRig) request(method protoreflect.MethodDescriptor, who caller) proto.Message {
	tunnel := &wire.Tunnel{From: r.sandboxes[""], Route: "itself"}
	switch shortName(method) {
	case "Engine.GetBlob":
		return r.reference
	case "Nodes.Locate":
		return tunnel
	case "Nodes.Admit":
		return &wire.AdmitRequest{Tunnel: tunnel, FromHost: "holder"}
	case "Nodes.Announce":
		return &wire.AnnounceRequest{Address: r.Folder.Local}
	case "Nodes.Join":
		held, _ := token.Parse(who.token) // For a caller with no token, the secret is all zeros.
		request := &wire.JoinRequest{Role: pki.Agent, Name: "new", Secret: held.Secret[:]}
		request.Sign(pki.NewIdentity().Key)
		return request
	}
	request, fields := newMessage(method.Input()), method.Input().Fields()
	if _, isPlacement := request.Interface().(*wire.Placement); isPlacement {
		return r.sandboxFor(method)
	}
	if field := fields.ByName("sandbox"); field != nil && field.Message() != nil {
		request.Set(field, protoreflect.ValueOfMessage(r.sandboxFor(method).ProtoReflect()))
	}
	for _, name := range []protoreflect.Name{"name", "firm"} {
		if field := fields.ByName(name); field != nil {
			request.Set(field, protoreflect.ValueOfString(nameFor(shortName(method))))
		}
	}
	return request.Interface()
}

// call calls any method, streaming or not, and returns the first message of the response.
func (r accessRig) call(conn grpc.ClientConnInterface, method protoreflect.MethodDescriptor, who caller) (proto.Message, error) {
	ctx, cancel := context.WithTimeout(r.T.Context(), time.Minute)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	if err != nil {
		return nil, err
	}
	_ = errors.Join(stream.SendMsg(r.request(method, who)), stream.CloseSend()) // If sending fails, RecvMsg below returns the error.
	reply := newMessage(method.Output()).Interface()
	return reply, stream.RecvMsg(reply)
}

// disguisedRefusal matches the errors that refuse a caller without revealing whether the sandbox or blob exists.
var disguisedRefusal = regexp.MustCompile(`does not hold sandbox|is not on this host|belongs to no firm of this caller's`)

func isRefusal(err error) bool {
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied || disguisedRefusal.MatchString(status.Convert(err).Message())
}

// hungUp reports whether an agent refused the caller by closing the connection. An agent that lacks the sandbox also answers
// Unavailable, so the error's text decides.
func hungUp(err error) bool {
	return status.Code(err) == codes.Unavailable && !strings.Contains(err.Error(), "has not taken the sandbox up")
}

func TestWhoMayCallEachMethod(t *testing.T) {
	t.Parallel()
	r, methods := newAccessRig(t), everyMethod()
	for _, method := range methods {
		if mayCall[shortName(method)] == nil {
			t.Fatalf("mayCall does not say who may call %s", shortName(method))
		}
	}
	if len(methods) != len(mayCall) {
		t.Fatalf("there are %d methods, and mayCall lists %d", len(methods), len(mayCall))
	}
	for name, who := range r.callers {
		toServer, toAgent := r.connectAs(who, pki.Server, r.Ports), r.connectAs(who, pki.Agent, r.agent)
		for _, method := range methods {
			conn, onAgent := toServer, method.Parent().Name() == "Hosts"
			if onAgent {
				conn = toAgent
			}
			reply, err := r.call(conn, method, who)
			refused := isRefusal(err) || onAgent && hungUp(err)
			if refused == slices.Contains(mayCall[shortName(method)], name) || status.Code(err) == codes.Unimplemented || status.Code(err) == codes.DeadlineExceeded {
				t.Errorf("%s, called by %s: %v", shortName(method), name, err)
			}
			if name == otherFirm && strings.Contains(fmt.Sprint(reply), "acme") {
				t.Errorf("%s tells %s of acme: %v", shortName(method), name, reply)
			}
		}
		if who.identity == nil {
			r.checkHTTP(name, who)
		}
	}
}

var routeVariable = regexp.MustCompile(`\{\w+\}`)

// checkHTTP checks one caller's access to each route of the JSON API, and that it can fetch the pages that are open to everyone.
func (r accessRig) checkHTTP(name string, who caller) {
	var routes struct {
		HTTP struct{ Rules []map[string]string }
	}
	must(0, yaml.Unmarshal(must(os.ReadFile("../../api/routes.yaml")), &routes))
	if len(routes.HTTP.Rules) == 0 {
		r.T.Fatal("there are no routes")
	}
	for _, route := range routes.HTTP.Rules {
		method := strings.TrimPrefix(route["selector"], "holdco.v1.")
		verbs := []string{"get", "post", "put", "delete"}
		verb := verbs[slices.IndexFunc(verbs, func(verb string) bool { return route[verb] != "" })]
		url, body := r.Ports.HTTPURL()+routeVariable.ReplaceAllString(route[verb], nameFor(method))+"?name=acme&firm=acme", ""
		switch {
		case method == "Office.StartFirm":
			body = `{"name": "acme"}`
		case route["body"] != "":
			body = "{}"
		}
		code := r.fetch(strings.ToUpper(verb), url, "", body, who)
		if refused := code == http.StatusUnauthorized || code == http.StatusForbidden; refused == slices.Contains(mayCall[method], name) {
			r.T.Errorf("%s %s, called by %s: %d", verb, route[verb], name, code)
		}
	}
	for _, url := range []string{r.Ports.HTTPURL() + "/healthz", r.Ports.HTTPURL() + "/metrics", r.agent.HTTPURL() + "/healthz", r.agent.HTTPURL() + "/metrics",
		"http://" + node.Local(r.Ports.Site)} {
		if code := r.fetch(http.MethodGet, url, "acme.localhost", "", who); code != http.StatusOK {
			r.T.Errorf("%s, asked for by %s: %d", url, name, code)
		}
	}
}

func (r accessRig) fetch(verb, url, host, body string, who caller) int {
	request := must(http.NewRequestWithContext(r.T.Context(), verb, url, strings.NewReader(body)))
	request.Host = host
	if who.token != "" {
		request.Header.Set("Authorization", "Bearer "+who.token)
	}
	answer, err := http.DefaultClient.Do(request)
	must(0, err)
	answer.Body.Close()
	return answer.StatusCode
}
