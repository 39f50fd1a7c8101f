package rpc

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"holdco/internal/level"
)

// VersionKey is the header with the version of the protocol that a call needs. A call without it needs the first.
const VersionKey = "holdco-protocol"

// Version is the newest version of the protocol.
const Version = "2"

// SupportsVersion reports whether this release can take a call with that header.
func SupportsVersion(header string) bool {
	version, _, _ := strings.Cut(header, ",")
	return version == "" || version == "1" || version == Version
}

// NewField names a field of a request to the public API that the first release would ignore, or returns "".
func NewField(method string, request any) string {
	message, ok := request.(proto.Message)
	if !ok || !strings.HasPrefix(method, "/holdco.v1.") {
		return ""
	}
	return level.NewField(message)
}

// addVersionHeader has a server of the first release refuse a call with a field that it would ignore. Its refusal quotes
// the header, which therefore names the field.
func addVersionHeader(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if field := NewField(method, request); field != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, VersionKey, Version+", for "+field)
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}
