package server

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	err = s.route(ctx, info.FullMethod, false,
		func(ctx context.Context) (err error) {
			reply, err = handle(ctx, request)
			return err
		},
		func(ctx context.Context, leader *rpc.Conn) error {
			_, newOutput := messagesOf(info.FullMethod)
			reply = newOutput()
			return leader.Invoke(ctx, info.FullMethod, request, reply)
		})
	return reply, err
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return s.route(stream.Context(), info.FullMethod, true,
		func(ctx context.Context) error { return handle(service, streamIn{stream, ctx}) },
		func(ctx context.Context, leader *rpc.Conn) error {
			far, err := leader.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, info.FullMethod)
			if err != nil {
				return err
			}
			newInput, newOutput := messagesOf(info.FullMethod)
			return rpc.Relay(stream, far, newInput, newOutput)
		})
}

type streamIn struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamIn) Context() context.Context { return s.ctx }

// route answers a call here or passes it to the leader. Only the leader checks tokens, since only
// its state is sure to be current.
func (s *Server) route(ctx context.Context, method string, stream bool, here func(context.Context) error, there func(context.Context, *rpc.Conn) error) (err error) {
	defer func() { s.metrics.calls.WithLabelValues(method, status.Code(err).String()).Inc() }()
	c, err := identify(ctx, method)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	switch c.term = s.term.Load(); {
	case strings.HasPrefix(method, "/"+wire.Replica_ServiceDesc.ServiceName+"/"):
		if err := s.authorize(s.state.View(), &c, method); err != nil {
			return err
		}
		return here(ctx)
	case c.term == nil:
		return s.forward(ctx, c, there)
	}
	defer context.AfterFunc(c.term.ctx, func() { cancel(errNoLeader) })()
	if c.term.verify(ctx) != nil {
		return errNoLeader
	}
	if err := s.authorize(s.state.View(), &c, method); err != nil {
		return err
	}
	if stream {
		go s.holdTo(ctx, c, method, cancel)
	}
	err = here(context.WithValue(ctx, callKey{}, c))
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

// forward gives up on a leader as soon as Raft does, since one that is cut off answers nothing.
func (s *Server) forward(outer context.Context, c call, there func(context.Context, *rpc.Conn) error) error {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	defer context.AfterFunc(*s.reign.Load(), cancel)()
	address, name := s.raft.LeaderWithID()
	if c.via != "" || name == "" || string(name) == s.name {
		return errNoLeader
	}
	leader, err := s.peers.Get(pki.Peer{Role: pki.Server, Name: string(name)}, string(address))
	if err != nil {
		return err
	}
	md := metadata.Pairs(forwardedKey, c.origin())
	for _, key := range []string{"authorization", rpc.RequestIDKey} {
		md.Append(key, metadata.ValueFromIncomingContext(ctx, key)...)
	}
	err = there(metadata.NewOutgoingContext(ctx, md), leader)
	if status.Code(err) == codes.Canceled && outer.Err() == nil { // the leader changed, or this server is stopping
		return errNoLeader
	}
	return err
}

// messagesOf finds the message types of a method that gRPC has routed here, and that therefore exists.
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
