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
	archiveCache     blobCache[*fsm.View]
	indexCache       blobCache[[]*officerpc.Volume]
	repositoryCache  blobCache[*gitbundle.Repository]
	recordStartCache blobCache[*recordStart]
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
		return &service{engine: engine, config: config, replacedBlobs: replaced}
	}
}

// The services, whose methods are in the file of their subject.
type (
	officeAPI struct {
		*service
		api.UnimplementedOfficeServer
	}
	foremanAPI struct {
		*service
		officerpc.UnimplementedDeskServer
	}
)

func (s *service) Register(calls grpc.ServiceRegistrar) server.Access {
	api.RegisterOfficeServer(calls, officeAPI{service: s})
	officerpc.RegisterDeskServer(calls, foremanAPI{service: s})
	boards, viewers := server.PerFirm(server.Boards), server.PerFirm(server.Viewers)
	access := server.Access{
		api.Office_StartFirm_FullMethodName:    boards,
		api.Office_CancelFirm_FullMethodName:   boards,
		api.Office_Decide_FullMethodName:       boards,
		api.Office_SendMail_FullMethodName:     boards,
		api.Office_Assign_FullMethodName:       boards,
		api.Office_Dismiss_FullMethodName:      boards,
		api.Office_Revoke_FullMethodName:       boards,
		api.Office_Label_FullMethodName:        boards,
		api.Office_PauseFirm_FullMethodName:    boards,
		api.Office_ResumeFirm_FullMethodName:   boards,
		api.Office_ListInbox_FullMethodName:    viewers,
		api.Office_ListTasks_FullMethodName:    viewers,
		api.Office_ListRequests_FullMethodName: viewers,
		api.Office_DeleteFirm_FullMethodName:   server.Admins,
		api.Office_GetFirm_FullMethodName:      viewers,
		api.Office_ListFirms_FullMethodName:    viewers,
		api.Office_ListSteps_FullMethodName:    viewers,
		api.Office_ListMail_FullMethodName:     viewers,
		api.Office_ListDrive_FullMethodName:    viewers,

		api.Office_TakeCheckpoint_FullMethodName:  boards,
		api.Office_ForkFirm_FullMethodName:        server.Boards,
		api.Office_ListCheckpoints_FullMethodName: viewers,
		api.Office_GetBundle_FullMethodName:       viewers,
		api.Office_ListFindings_FullMethodName:    viewers,

		api.Office_ListTurns_FullMethodName:     viewers,
		api.Office_GetTranscript_FullMethodName: viewers,
	}
	for _, method := range pagedReads {
		access[method] = viewers
	}
	for _, method := range officerpc.Desk_ServiceDesc.Methods {
		access["/"+officerpc.Desk_ServiceDesc.ServiceName+"/"+method.MethodName] = server.Agents
	}
	s.registerSweeps(calls, access)
	s.registerKubernetes(calls, access)
	return access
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
