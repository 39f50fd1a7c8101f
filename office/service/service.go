// Package service runs on the servers, and is their side of the office. It stores each firm's rows through Raft, passes commands to
// the pure rules in package office, asks package server (the engine) for the sandboxes that those rules call for, runs sweeps, and
// serves firms' sites. It decides nothing about how a firm behaves, and never touches a sandbox itself.
package service

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/grpc"

	"holdco/api"
	"holdco/fsm"
	gateway "holdco/internal/gateway"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/gitbundle"
	"holdco/server"
)

// Config holds the office's settings on one server.
type Config struct {
	// Site is the listener on which the server serves firms' sites.
	Site net.Listener
	// SiteDomain follows a firm's name in the address of its site.
	SiteDomain string
	// Version is this program's version, which goes into each firm's manifest.
	Version string
	Log     *slog.Logger
}

type service struct {
	engine *server.Server
	config Config
	// These cache recently opened archives, the index of packed heads, git repositories, and where firms with no id begin in the record.
	archiveCache     *blobCache[*fsm.View]
	indexCache       *blobCache[[]*officerpc.Volume]
	repositoryCache  *blobCache[*gitbundle.Repository]
	recordStartCache *blobCache[*recordStart]
	// pastCache holds the rows that archived forks have recently read from their past, by the name that sharedPast gives it.
	pastCache *lru.Cache[string, *fsm.View]
	// replacedBlobs holds the git bundles and sites that a push or a release has recently replaced.
	replacedBlobs *lru.Cache[firmBlob, struct{}]
	// limiters holds a limiter for each provider and model. The leader admits every model request, so they pace the whole cluster.
	limiters sync.Map
	// firmLocks serialize the changes to each firm, so that they seldom conflict and have to be retried. The firm's name is
	// hashed to pick a lock.
	firmLocks [256]sync.Mutex
	// slowCommits holds, by firm, how long its last commit took, if that was slow.
	slowCommits sync.Map
	// importing is held while a study file is checked and stored, so that imports happen one at a time.
	importing sync.Mutex
	// wideScans counts the running ListFindings calls that read the whole record.
	wideScans atomic.Int32
	// lastFlush is the last time that this server asked the hosts for their events on behalf of a scorer.
	lastFlush atomic.Pointer[hostFlush]
}

// Extend returns the constructor of the server extension that runs firms.
func Extend(config Config) func(*server.Server) server.Extension {
	return func(engine *server.Server) server.Extension {
		replaced, _ := lru.New[firmBlob, struct{}](maxReplacedBlobs) // New fails only if the size is not positive.
		pasts, _ := lru.New[string, *fsm.View](4)
		return &service{engine: engine, config: config, pastCache: pasts, replacedBlobs: replaced,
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
	officerpc.RegisterScorersServer(calls, scorersAPI{foremanAPI: foremanAPI{service: s}})
	api.RegisterSweepsServer(calls, sweepsAPI{service: s})
	access := server.Access{}
	access.Allow(server.Admins, api.Office_ServiceDesc, "DeleteFirm")
	access.Allow(server.Boards, api.Office_ServiceDesc, "ForkFirm")
	access.Allow(server.PerFirm(server.Boards), api.Office_ServiceDesc,
		"StartFirm", "CancelFirm", "PauseFirm", "ResumeFirm", "TakeCheckpoint", "Decide", "SendMail", "Assign", "Dismiss", "Revoke", "Label", "ScoreFirm")
	access.Allow(server.PerFirm(server.Viewers), api.Office_ServiceDesc,
		"GetFirm", "ListFirms", "PageFirms", "WatchFirms", "ListFirmSandboxes", "ListCheckpoints", "ListFindings",
		"ListInbox", "ListTasks", "ListRequests", "ListSteps", "PageSteps", "GetTimeline", "ListMail", "PageMail", "ListDrive",
		"GetBundle", "ListRefs", "ListCommits", "GetDiff", "ListPullRequests", "GetPullRequest", "ListTurns", "GetTranscript", "ListScores")
	access.Allow(server.Admins, api.Sweeps_ServiceDesc, "DeleteSweep", "ImportSweep")
	access.Allow(server.Boards, api.Sweeps_ServiceDesc, "RunSweep", "ScoreSweep", "ExportSweep", "PauseSweep", "ResumeSweep", "CancelSweep")
	access.Allow(server.Viewers, api.Sweeps_ServiceDesc, "GetSweep", "ListSweeps", "GetSweepReport", "ListSweepRuns")
	access.Allow(server.PerFirm(server.Viewers), api.Sweeps_ServiceDesc, "GetManifest")
	allowAgents(access, officerpc.Desk_ServiceDesc)
	allowAgents(access, officerpc.Scorers_ServiceDesc)
	for _, kind := range productions {
		kind.register(s, calls, access)
	}
	return access
}

// allowAgents lets agents, and nobody else, call every method of a service.
func allowAgents(access server.Access, service grpc.ServiceDesc) {
	for _, method := range service.Methods {
		access.Allow(server.Agents, service, method.MethodName)
	}
	for _, stream := range service.Streams {
		access.Allow(server.Agents, service, stream.StreamName)
	}
}

func (s *service) Routes(ctx context.Context, mux *runtime.ServeMux, conn grpc.ClientConnInterface) error {
	return errors.Join(
		gateway.RegisterSweepsHandlerClient(ctx, mux, api.NewSweepsClient(conn)),
		gateway.RegisterProductionHandlerClient(ctx, mux, api.NewProductionClient(conn)),
		gateway.RegisterOfficeHandlerClient(ctx, mux, api.NewOfficeClient(conn)))
}

// blobCache keeps the last few values that were costly to make from a blob. It loads one value at a time, which bounds the memory
// that readers can use.
type blobCache[T any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[string, T]
}

func newBlobCache[T any](size int) *blobCache[T] {
	entries, _ := simplelru.NewLRU[string, T](size, nil) // NewLRU fails only if size is not positive.
	return &blobCache[T]{entries: entries}
}

func (c *blobCache[T]) get(digest string, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.entries.Get(digest)
	if ok {
		return value, nil
	}
	value, err := load()
	if err == nil {
		c.entries.Add(digest, value)
	}
	return value, err
}
