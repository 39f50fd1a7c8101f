package rpc

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"holdco/internal/level"
)

// VersionKey is the header that gives the protocol version which a call needs. A call without it needs version 1.
const VersionKey = "holdco-protocol"

// Version is the newest version of the protocol.
const Version = "2"

// SupportsVersion reports whether this release can serve a call that has this value of VersionKey.
func SupportsVersion(header string) bool {
	version, _, _ := strings.Cut(header, ",")
	return version == "" || version == "1" || version == Version
}

// NewField returns the name of a field that the first release would ignore in a request to the public API, or "".
func NewField(method string, request any) string {
	message, ok := request.(proto.Message)
	if !ok || !strings.HasPrefix(method, "/holdco.v1.") {
		return ""
	}
	return level.NewField(message)
}

// addVersionHeader marks a call as needing protocol version 2 if its request has a field that the first release lacks. A server of
// that release then refuses the call, where it would have ignored the field. Its error quotes the header, which therefore names the
// field.
func addVersionHeader(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if field := NewField(method, request); field != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, VersionKey, Version+", for "+field)
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}
