// Package service runs the office on the servers. It keeps each firm's rows in the engine's log,
// passes commands to the rules in package office, gives firms the sandboxes that the rules ask for,
// and serves their sites. It holds no rule of the firm, and never touches a sandbox itself.
package service

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	"holdco/api"
	"holdco/fsm"
	gateway "holdco/internal/gateway"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/gitbundle"
	"holdco/server"
)

// Config says where this server shows product sites.
type Config struct {
	// Site is the listener that the server serves them on.
	Site net.Listener
	// SiteDomain follows a firm's name in the address of its site.
	SiteDomain string
	// Version is the program's, for manifests.
	Version string
	Log     *slog.Logger
}

type service struct {
	engine *server.Server
	config Config
	// What readers have opened lately.
	archiveCache     *blobCache[*fsm.View]
	indexCache       *blobCache[[]*officerpc.Volume]
	repositoryCache  *blobCache[*gitbundle.Repository]
	recordStartCache *blobCache[*recordStart]
	// replacedBlobs holds blobs that firms had until lately.
	replacedBlobs *lru.Cache[firmBlob, struct{}]
	// limiters pace model requests while this server leads.
	limiters limiters
	// firmLocks has the changes to a firm take turns, which saves them from being drafted again.
	firmLocks [256]sync.Mutex
	// slowCommits holds, by firm, how long its last commit took, if that was slow.
	slowCommits sync.Map
	// wideScans counts the calls that look for findings in the whole record.
	wideScans atomic.Int32
}

// Extend returns what makes a server run firms.
func Extend(config Config) func(*server.Server) server.Extension {
	return func(engine *server.Server) server.Extension {
		replaced, _ := lru.New[firmBlob, struct{}](maxReplacedBlobs) // It fails only for want of room.
		return &service{engine: engine, config: config, replacedBlobs: replaced,
			archiveCache: newBlobCache[*fsm.View](4), indexCache: newBlobCache[[]*officerpc.Volume](2),
			repositoryCache: newBlobCache[*gitbundle.Repository](2), recordStartCache: newBlobCache[*recordStart](maxCachedStarts)}
	}
}

func (s *service) newView() *fsm.View { return s.engine.State().View() }

// officeAPI implements the public Office service. Each of its methods is in the file of its subject.
type officeAPI struct {
	*service
	api.UnimplementedOfficeServer
}

func (s *service) Register(calls grpc.ServiceRegistrar) server.Access {
	api.RegisterOfficeServer(calls, officeAPI{service: s})
	officerpc.RegisterDeskServer(calls, foremanAPI{service: s})
	api.RegisterSweepsServer(calls, sweepsAPI{service: s})
	access := server.Access{}
	allow(access, server.Admins, api.Office_ServiceDesc, "DeleteFirm")
	allow(access, server.Boards, api.Office_ServiceDesc, "ForkFirm")
	allow(access, server.PerFirm(server.Boards), api.Office_ServiceDesc,
		"StartFirm", "CancelFirm", "PauseFirm", "ResumeFirm", "TakeCheckpoint", "Decide", "SendMail", "Assign", "Dismiss", "Revoke", "Label")
	allow(access, server.PerFirm(server.Viewers), api.Office_ServiceDesc,
		"GetFirm", "ListFirms", "PageFirms", "WatchFirms", "ListFirmSandboxes", "ListCheckpoints", "ListFindings",
		"ListInbox", "ListTasks", "ListRequests", "ListSteps", "PageSteps", "GetTimeline", "ListMail", "PageMail", "ListDrive",
		"GetBundle", "ListRefs", "ListCommits", "GetDiff", "ListTurns", "GetTranscript")
	allow(access, server.Admins, api.Sweeps_ServiceDesc, "DeleteSweep")
	allow(access, server.Boards, api.Sweeps_ServiceDesc, "RunSweep", "PauseSweep", "ResumeSweep", "CancelSweep")
	allow(access, server.Viewers, api.Sweeps_ServiceDesc, "GetSweep", "ListSweeps", "GetSweepReport", "ListSweepRuns")
	allow(access, server.PerFirm(server.Viewers), api.Sweeps_ServiceDesc, "GetManifest")
	allowAgents(access, officerpc.Desk_ServiceDesc)
	for _, kind := range productions {
		kind.register(s, calls, access)
	}
	return access
}

// allow lets roles call some methods of a service. A method that is never allowed is refused to everyone.
func allow(access server.Access, roles []string, service grpc.ServiceDesc, methods ...string) {
	for _, method := range methods {
		access["/"+service.ServiceName+"/"+method] = roles
	}
}

// allowAgents lets agents, and nobody else, call every method of a service.
func allowAgents(access server.Access, service grpc.ServiceDesc) {
	for _, method := range service.Methods {
		allow(access, server.Agents, service, method.MethodName)
	}
}

func (s *service) Routes(ctx context.Context, mux *runtime.ServeMux, conn grpc.ClientConnInterface) error {
	if err := gateway.RegisterSweepsHandlerClient(ctx, mux, api.NewSweepsClient(conn)); err != nil {
		return err
	}
	if err := gateway.RegisterProductionHandlerClient(ctx, mux, api.NewProductionClient(conn)); err != nil {
		return err
	}
	return gateway.RegisterOfficeHandlerClient(ctx, mux, api.NewOfficeClient(conn))
}
