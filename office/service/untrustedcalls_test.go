package service_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/rpc"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/token"
	"holdco/internal/wire"
)

// grpcConnections returns a connection to each of the server's ports that accept gRPC, by the flag that sets the port.
func (c cluster) grpcConnections(token string) map[string]grpc.ClientConnInterface {
	return map[string]grpc.ClientConnInterface{"--listen": c.Connect(token), "--http": testcluster.Dial(c.T, []string{node.Local(c.Ports.HTTP)}, rpc.Options{Token: token})}
}

// openCall starts a call without sending its request.
func openCall(ctx context.Context, conn grpc.ClientConnInterface, method string) grpc.ClientStream {
	return must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method))
}

func TestAStrangerIsRefusedBeforeItsRequestIsRead(t *testing.T) {
	t.Parallel()
	leader := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, c := range []cluster{leader, {leader.AddServer("follower")}} {
		for _, bearer := range []string{"", token.Token{Role: "admin"}.Encode()} {
			for port, conn := range c.grpcConnections(bearer) {
				for _, method := range []string{api.Engine_CreateSandbox_FullMethodName, api.Engine_PutBlob_FullMethodName} {
					if err := openCall(ctx, conn, method).RecvMsg(&emptypb.Empty{}); status.Code(err) != codes.Unauthenticated {
						t.Errorf("%s on %s of %s gets %v", method, port, c.Folder.Settings.Name, err)
					}
				}
				_, err := wire.NewNodesClient(conn).Join(ctx, &wire.JoinRequest{Name: "a", Secret: make([]byte, 8<<10)})
				if status.Code(err) != codes.ResourceExhausted {
					t.Errorf("a large join on %s of %s gets %v", port, c.Folder.Settings.Name, err)
				}
			}
			neverSent, sender := io.Pipe()
			request := must(http.NewRequestWithContext(ctx, http.MethodPost, c.Ports.HTTPURL()+"/v1/sandboxes", neverSent))
			request.ContentLength = 15 << 20
			request.Header.Set("Authorization", "Bearer "+bearer)
			context.AfterFunc(ctx, func() { sender.Close() })
			answer, err := http.DefaultClient.Do(request)
			must(0, err)
			answer.Body.Close()
			if answer.StatusCode != http.StatusUnauthorized {
				t.Errorf("a JSON call to %s gets %s", c.Folder.Settings.Name, answer.Status)
			}
		}
	}
}

func TestARequestThatComesAfterItsTokenIsRevokedIsRefused(t *testing.T) {
	t.Parallel()
	c, ctx := start(t), t.Context()
	made := must(c.CreateToken(ctx, &api.CreateTokenRequest{Role: "admin"}))
	conn := c.Connect(made.GetToken())
	late := openCall(ctx, conn, api.Engine_CreateToken_FullMethodName)
	must(api.NewEngineClient(conn).RevokeToken(ctx, &api.Name{Name: made.GetId()}))
	_ = late.SendMsg(&api.CreateTokenRequest{Role: "admin"}) // If sending fails, RecvMsg below returns the error.
	must(0, late.CloseSend())
	if err := late.RecvMsg(&emptypb.Empty{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("it gets %v", err)
	}
}
