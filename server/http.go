package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/code"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/apijson"
	gateway "holdco/internal/gateway"
	"holdco/internal/metricsserver"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
)

// jsonRetryTimeout is how long a JSON call is retried while the servers elect a leader.
const jsonRetryTimeout = 10 * raftTimeout

// serveHTTP serves the --http and --site ports.
func (s *Server) serveHTTP() error {
	mux, registry := metricsserver.New(func() error {
		if _, leader := s.raft.LeaderWithID(); leader == "" {
			return errors.New(status.Convert(errNoLeader).Message())
		}
		if err := s.checkDisk(blobFloor); err != nil {
			return errors.New(status.Convert(err).Message())
		}
		return nil
	})
	registry.MustRegister(append(s.metrics.all(), stateCollector{s}, s.extension)...)
	// This connection has no client certificate, so each call on it has only the rights of its token.
	conn := rpc.Dial([]string{node.Local(s.config.Ports.TLS)}, rpc.Options{
		TLS: pki.Pinned(s.identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: jsonRetryTimeout,
	})
	s.onClose(conn.Close)
	routes, err := s.jsonAPI(conn)
	if err != nil {
		return err
	}
	var pages Pages
	if s.config.Pages != nil {
		if pages, err = s.config.Pages(conn, s.Now); err != nil {
			return err
		}
		mux.Handle("/", pages)
	}
	mux.Handle("/v1/", http.MaxBytesHandler(routes, rpc.MaxMessage))
	calls := s.grpcProxy()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			calls.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
	s.onClose(node.ServeHTTP(s.config.Ports.HTTP, handler, s.log).Close)
	s.onClose(node.ServeHTTP(s.config.Ports.Site, hidePageHosts(s.extension.Site(), pages), s.log).Close)
	return nil
}

// hidePageHosts keeps a firm's site from being served under a host name that the web UI uses. Browsers send cookies to every port of a
// name, so the site would receive the UI's login cookie. It clears the Host of such a request, which then matches no firm.
func hidePageHosts(site http.Handler, pages Pages) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pages != nil && pages.Answers(r.Host) {
			r = r.Clone(r.Context())
			r.Host = ""
		}
		site.ServeHTTP(w, r)
	})
}

// jsonAPI returns the handler that turns JSON calls into gRPC calls to this server.
func (s *Server) jsonAPI(conn *rpc.Conn) (http.Handler, error) {
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, jsonMarshaler{&runtime.JSONPb{}}),
		runtime.WithIncomingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithRoutingErrorHandler(noRoute),
	)
	engine := api.NewEngineClient(conn)
	if err := gateway.RegisterEngineHandlerClient(s.runCtx, mux, engine); err != nil {
		return nil, err
	}
	if err := s.extension.Routes(s.runCtx, mux, conn); err != nil {
		return nil, err
	}
	return tokenBeforeBody(mux, engine), nil
}

// tokenBeforeBody refuses a request with an invalid token before the gateway reads the body. The gRPC call later checks the role.
func tokenBeforeBody(mux *runtime.ServeMux, engine api.EngineClient) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			ctx, err := runtime.AnnotateContext(r.Context(), mux, r, api.Engine_GetCaller_FullMethodName)
			if err == nil {
				_, err = engine.GetCaller(ctx, &emptypb.Empty{})
			}
			if err != nil {
				_, marshaler := runtime.MarshalerForRequest(mux, r)
				runtime.HTTPError(r.Context(), mux, marshaler, w, r, err)
				return
			}
		}
		mux.ServeHTTP(w, r)
	})
}

func noRoute(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, httpStatus int) {
	err := status.Errorf(codes.NotFound, "there is no route %.20s %.200s; resources are in the plural, as in GET /v1/hosts", r.Method, r.URL.EscapedPath())
	runtime.HTTPError(ctx, mux, m, w, r, &runtime.HTTPStatusError{HTTPStatus: httpStatus, Err: err})
}

// jsonMarshaler reads with protojson, and writes the same JSON that the `holdco` command prints.
type jsonMarshaler struct{ *runtime.JSONPb }

func (m jsonMarshaler) NewDecoder(r io.Reader) runtime.Decoder {
	return jsonDecoder{json.NewDecoder(r), m.JSONPb}
}

func (m jsonMarshaler) Marshal(value any) ([]byte, error) {
	switch v := value.(type) {
	case map[string]any: // The gateway wraps each message of a stream in this type.
		return m.Marshal(v["result"])
	case map[string]proto.Message: // The gateway wraps the error that ends a stream in this type.
		return m.Marshal(v["error"])
	case *spb.Status:
		return json.Marshal(map[string]string{"error": v.GetMessage(), "code": strings.ToLower(code.Code(v.GetCode()).String())})
	}
	return apijson.Marshal(value)
}

// grpcProxy forwards gRPC calls from the --http port to this server's own mTLS port, without a client certificate. gRPC's own HTTP
// handler is not used, because it would buffer a body of any length from any caller.
func (s *Server) grpcProxy() http.Handler {
	transport := &http.Transport{TLSClientConfig: pki.Pinned(s.identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	s.onClose(func() error { transport.CloseIdleConnections(); return nil })
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "https", node.Local(s.config.Ports.TLS)
		},
		ModifyResponse: statusAsTrailer,
	}
}

// statusAsTrailer fixes a proxied gRPC reply that has only a status, such as an error. gRPC puts that status in headers that also end
// the stream. The proxy ends the stream separately from the headers, and clients then look for the status in the trailer.
func statusAsTrailer(answer *http.Response) error {
	if answer.Header.Get("Grpc-Status") != "" {
		answer.Trailer = answer.Header
		answer.Header = http.Header{"Content-Type": answer.Trailer["Content-Type"]}
		answer.Trailer.Del("Content-Type")
	}
	return nil
}
