package server

import (
	"bytes"
	"crypto/sha256"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

func (n nodes) Watch(_ *emptypb.Empty, stream grpc.ServerStreamingServer[wire.Assignments]) error {
	ctx := stream.Context()
	var sent []byte
	return n.state.Until(ctx, func(view *fsm.View) (bool, error) {
		a, err := n.assignments(view, callOf(ctx).peer.Name)
		if err != nil || bytes.Equal(a.GetDigest(), sent) {
			return false, err
		}
		sent = a.GetDigest()
		return false, stream.Send(a)
	})
}

// assignments is all that a host is told: its own sandboxes, with their policies and their secrets.
func (s *Server) assignments(view *fsm.View, host string) (*wire.Assignments, error) {
	a := &wire.Assignments{ProbeImage: probeImage(view, fsm.Get[*api.Host](view, host).GetArch())}
	for _, sandbox := range sandboxesOn(view, host) {
		assignment := &wire.Assignment{Sandbox: sandbox}
		if live(sandbox.GetInfo()) {
			var err error
			if assignment.Secrets, err = s.openSecrets(view, sandbox); err != nil {
				return nil, err
			}
			assignment.Layers = layers(view, sandbox)
		}
		a.Sandboxes = append(a.Sandboxes, assignment)
	}
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(a)
	digest := sha256.Sum256(content)
	a.Index, a.Digest = view.Index, digest[:]
	return a, err
}
