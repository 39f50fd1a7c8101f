package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// guardedRegistrar wraps the methods of gRPC services, so that a call is authorized, and if need be forwarded to the leader, before
// its request is read. Interceptors can't do that, because gRPC decodes a unary call's request before it runs them.
type guardedRegistrar struct {
	*Server
	calls *grpc.Server
}

func (g guardedRegistrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Methods, guarded.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		guarded.Methods[i].Handler = g.guardUnary("/"+service.ServiceName+"/"+method.MethodName, method.Handler)
	}
	for i, stream := range service.Streams {
		guarded.Streams[i].Handler = g.guardStream("/"+service.ServiceName+"/"+stream.StreamName, stream.Handler)
	}
	g.calls.RegisterService(&guarded, implementation)
}

func (s *Server) guardUnary(method string, handle grpc.MethodHandler) grpc.MethodHandler {
	newInput, newOutput := messagesOf(method)
	return func(service any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (reply any, err error) {
		read := func(request any) error {
			if slices.Contains(s.access[method], anyone) {
				return readAnonymous(ctx, request.(proto.Message))
			}
			return readRequest(receive, request.(proto.Message))
		}
		here := func(ctx context.Context) (err error) {
			reply, err = handle(service, ctx, func(request any) error {
				if err := read(request); err != nil {
					return err
				}
				return s.authorizeRequest(ctx, method, request.(proto.Message))
			}, nil)
			return err
		}
		there := func(ctx context.Context, leader *rpc.Conn) error {
			request := newInput()
			if err := read(request); err != nil {
				return err
			}
			if method == api.Sweeps_GetSweepReport_FullMethodName && s.leaderMissesUpgradedRuns(ctx) {
				return status.Error(codes.FailedPrecondition, level.NoReport)
			}
			reply = newOutput()
			err := leader.Invoke(ctx, method, request, reply)
			if told, ok := reply.(*api.Status); ok && err == nil && !slices.ContainsFunc(told.GetServers(), hasRelease) {
				s.addReleases(metadata.NewOutgoingContext(ctx, nil), told)
			}
			return err
		}
		err = s.route(ctx, method, false, here, there)
		if method == api.Engine_GetCaller_FullMethodName && err == nil {
			err = grpc.SetHeader(ctx, metadata.Pairs(rpc.TimeKey, s.Now().Format(time.RFC3339Nano)))
		}
		return reply, err
	}
}

func (s *Server) guardStream(method string, handle grpc.StreamHandler) grpc.StreamHandler {
	_, newOutput := messagesOf(method)
	return func(service any, stream grpc.ServerStream) error {
		here := func(ctx context.Context) error { return handle(service, guardedStream{stream, s, ctx, method}) }
		there := func(ctx context.Context, leader *rpc.Conn) error {
			far, err := leader.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
			if err != nil {
				return err
			}
			// An Empty keeps any message as unknown bytes, so only the leader decodes the requests.
			return rpc.Relay(stream, far, func() any { return &emptypb.Empty{} }, newOutput)
		}
		return s.route(stream.Context(), method, true, here, there)
	}
}

// guardedStream authorizes each request of a stream as it arrives.
type guardedStream struct {
	grpc.ServerStream
	server *Server
	ctx    context.Context
	method string
}

func (g guardedStream) Context() context.Context { return g.ctx }

func (g guardedStream) RecvMsg(request any) error {
	if err := readRequest(g.ServerStream.RecvMsg, request.(proto.Message)); err != nil {
		return err
	}
	return g.server.authorizeRequest(g.ctx, g.method, request.(proto.Message))
}

// route authorizes a call, and decides where it is served. On the leader, and for the Replica service, it runs the callback `here`.
// Otherwise it runs the callback `there`, which forwards the call to the leader. The leader authorizes a forwarded call again, because
// a follower's state may be out of date.
func (s *Server) route(ctx context.Context, method string, stream bool, here func(context.Context) error, there func(context.Context, *rpc.Conn) error) (err error) {
	defer func() { s.metrics.calls.WithLabelValues(method, status.Code(err).String()).Inc() }()
	c, err := identify(ctx, method)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.term = s.term.Load()
	switch {
	case strings.HasPrefix(method, "/"+wire.Replica_ServiceDesc.ServiceName+"/"):
		if err := s.authorize(s.state.View(), &c, method); err != nil {
			return err
		}
		return here(context.WithValue(ctx, callKey{}, c))
	case c.term == nil:
		return s.forward(ctx, c, method, there)
	}
	defer context.AfterFunc(c.term.ctx, func() { cancel(errNoLeader) })()
	if c.term.verify(ctx) != nil {
		return errNoLeader
	}
	if err := s.authorize(s.state.View(), &c, method); err != nil {
		return err
	}
	if stream {
		go s.endWhenUnauthorized(ctx, c, method, cancel)
	}
	err = here(context.WithValue(ctx, callKey{}, c))
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

// forward passes a call to the leader. It cancels the call as soon as Raft sees the leader change, because a leader that is cut
// off would never answer.
func (s *Server) forward(outer context.Context, c call, method string, there func(context.Context, *rpc.Conn) error) error {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	defer context.AfterFunc(*s.leaderCtx.Load(), cancel)()
	address, name := s.raft.LeaderWithID()
	if c.via != "" || name == "" || string(name) == s.name {
		return errNoLeader
	}
	leader := s.peers.Get(pki.Peer{Role: pki.Server, Name: string(name)}, string(address))
	md := metadata.Pairs(forwardedKey, c.origin())
	for _, key := range []string{"authorization", rpc.RequestIDKey, rpc.InstanceKey} {
		md.Append(key, metadata.ValueFromIncomingContext(ctx, key)...)
	}
	ctx = metadata.NewOutgoingContext(ctx, md)
	err := s.authorize(s.state.View(), &c, method)
	if status.Code(err) == codes.Unauthenticated { // The token may be too new for this server to know.
		_, err = api.NewEngineClient(leader).GetCaller(ctx, &emptypb.Empty{})
	}
	if err == nil {
		err = there(ctx, leader)
	}
	if status.Code(err) == codes.Canceled && outer.Err() == nil { // The leader changed, or this server is stopping.
		return errNoLeader
	}
	return err
}

// messagesOf returns constructors for the request and the reply of a generated service's method.
func messagesOf(method string) (newInput, newOutput func() any) {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	maker := func(message protoreflect.MessageDescriptor) func() any {
		kind, _ := protoregistry.GlobalTypes.FindMessageByName(message.FullName())
		return func() any { return kind.New().Interface() }
	}
	descriptor := found.(protoreflect.MethodDescriptor)
	return maker(descriptor.Input()), maker(descriptor.Output())
}
