package agent

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/wire"
)

// vmDriver works once it has an image.
type vmDriver struct{ driver.Driver }

func (vmDriver) Name() string { return "vm" }

func (vmDriver) Probe(_ context.Context, image *driver.Image) (*api.Driver, error) {
	if image == nil {
		return nil, driver.ErrNeedsImage
	}
	return &api.Driver{Name: "vm"}, nil
}

// ailingServer breaks off each download after its first byte, until it is well.
type ailingServer struct {
	*blobServer
	well atomic.Bool
}

func (s *ailingServer) GetBlob(ctx context.Context, blob *api.Blob, _ ...grpc.CallOption) (grpc.ServerStreamingClient[api.Chunk], error) {
	if s.well.Load() {
		return s.blobServer.GetBlob(ctx, blob)
	}
	return &brokenOff{oneChunk{data: []byte("r")}}, nil
}

type brokenOff struct{ oneChunk }

func (c *brokenOff) Recv() (*api.Chunk, error) {
	if c.data == nil {
		return nil, status.Error(codes.Unavailable, "the server went away")
	}
	return c.oneChunk.Recv()
}

type registrar struct{ wire.NodesClient }

func (registrar) Register(context.Context, *api.Host, ...grpc.CallOption) (*emptypb.Empty, error) {
	return nil, nil
}

func TestAFailingFetchIsLoggedOnceAndTriedAgain(t *testing.T) {
	ports := &node.Ports{HTTP: must(net.Listen("tcp", "127.0.0.1:0"))}
	defer ports.HTTP.Close()
	synctest.Test(t, func(t *testing.T) {
		server, log := &ailingServer{blobServer: &blobServer{content: map[string]string{}}}, &bytes.Buffer{}
		drivers := must(Probe(t.Context(), []driver.Driver{vmDriver{}}, ""))
		a := &Agent{
			config: Config{Drivers: drivers, Folder: &node.Folder{Dir: t.TempDir()}, Ports: ports},
			life:   t.Context(), log: slog.New(slog.NewTextHandler(log, nil)), servers: registrar{},
			images: must(openImageCache(t.TempDir(), server)), probeWith: make(chan *wire.Assignments, 1),
		}
		a.probeWith <- &wire.Assignments{ProbeImage: &api.Image{Name: "small", Root: server.add("root"), Kernel: server.add("kernel"), Modules: server.add("modules")}}
		go a.probeVMs()

		time.Sleep(4 * patience)
		server.well.Store(true)
		time.Sleep(2 * patience)
		synctest.Wait()
		if offered, problems := drivers.Report(); len(offered) != 1 {
			t.Errorf("once the image could be fetched, the driver's problem was still %q", problems["vm"])
		}
		for _, line := range []string{"fetching the image small: 5%", "the server went away"} {
			if n := strings.Count(log.String(), line); n != 1 {
				t.Errorf("%q was logged %d times", line, n)
			}
		}
	})
}
