package agent

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/diskroom"
	"holdco/internal/node"
	"holdco/internal/wire"
)

// vmDriver is a fake driver whose probe passes only if it is given an image.
type vmDriver struct{ driver.Driver }

func (vmDriver) Name() string { return "vm" }

func (vmDriver) Probe(_ context.Context, image *driver.Image) (*api.Driver, error) {
	if image == nil {
		return nil, driver.ErrNeedsImage
	}
	return &api.Driver{Name: "vm"}, nil
}

// flakyServer is a blobServer that fails each download after its first byte, until healthy is set.
type flakyServer struct {
	*blobServer
	healthy atomic.Bool
}

func (s *flakyServer) GetBlob(ctx context.Context, blob *api.Blob, _ ...grpc.CallOption) (grpc.ServerStreamingClient[api.Chunk], error) {
	if s.healthy.Load() {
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

type fakeServers struct{ wire.NodesClient }

func (fakeServers) Register(context.Context, *api.Host, ...grpc.CallOption) (*emptypb.Empty, error) {
	return nil, nil
}

func TestAFailingFetchIsLoggedOnceAndTriedAgain(t *testing.T) {
	ports := &node.Ports{HTTP: must(net.Listen("tcp", "127.0.0.1:0"))}
	defer ports.HTTP.Close()
	synctest.Test(t, func(t *testing.T) {
		server, log := &flakyServer{blobServer: &blobServer{content: map[string]string{}}}, &bytes.Buffer{}
		drivers := must(Probe(t.Context(), []driver.Driver{vmDriver{}}, "", t.TempDir()))
		a := &Agent{
			config: Config{Drivers: drivers, Folder: &node.Folder{Dir: t.TempDir()}, Ports: ports},
			ctx:    t.Context(), log: slog.New(slog.NewTextHandler(log, nil)), servers: fakeServers{},
			images: must(openImageCache(t.TempDir(), server)),
		}
		a.inForce.Store(&wire.Assignments{ProbeImage: &api.Image{Name: "small", Root: server.add("root"), Kernel: server.add("kernel"), Modules: server.add("modules")}})
		go a.finishProbing()

		time.Sleep(4 * callTimeout)
		server.healthy.Store(true)
		time.Sleep(2 * callTimeout)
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

// diskHungryDriver is a fake driver that can boot a VM only while its disk is not full.
type diskHungryDriver struct {
	vmDriver
	full  atomic.Bool
	boots atomic.Int32
}

func (d *diskHungryDriver) Probe(ctx context.Context, image *driver.Image) (*api.Driver, error) {
	if image != nil {
		d.boots.Add(1)
		if d.full.Load() {
			return nil, syscall.ENOSPC
		}
	}
	return d.vmDriver.Probe(ctx, image)
}

func (d *diskHungryDriver) disk() diskroom.Room {
	if d.full.Load() {
		return diskroom.Room{Free: 40 << 20, Size: 1 << 40}
	}
	return diskroom.Room{Free: 1 << 39, Size: 1 << 40}
}

func TestAVMProbeThatFailsOnAFullDiskIsRetriedOnceThereIsSpace(t *testing.T) {
	ports := &node.Ports{HTTP: must(net.Listen("tcp", "127.0.0.1:0"))}
	defer ports.HTTP.Close()
	synctest.Test(t, func(t *testing.T) {
		server, vms := &blobServer{content: map[string]string{}}, &diskHungryDriver{}
		drivers := must(Probe(t.Context(), []driver.Driver{vms}, "", t.TempDir()))
		drivers.disk = vms.disk
		vms.full.Store(true)
		a := &Agent{
			config: Config{Drivers: drivers, Folder: &node.Folder{Dir: t.TempDir()}, Ports: ports},
			ctx:    t.Context(), log: slog.New(slog.DiscardHandler), servers: fakeServers{},
			images: must(openImageCache(t.TempDir(), server)),
		}
		a.inForce.Store(&wire.Assignments{ProbeImage: &api.Image{Name: "small", Root: server.add("root"), Kernel: server.add("kernel"), Modules: server.add("modules")}})
		go a.finishProbing()

		time.Sleep(time.Hour)
		if _, problems := drivers.Report(); !drivers.probing() || vms.boots.Load() != 1 || !strings.Contains(problems["vm"], "once there is room") {
			t.Errorf("after %d boots on a full disk, the driver's problem is %q", vms.boots.Load(), problems["vm"])
		}
		vms.full.Store(false)
		time.Sleep(time.Second)
		if offered, problems := drivers.Report(); len(offered) != 1 {
			t.Errorf("with room again, the driver's problem is %q", problems["vm"])
		}
	})
}
