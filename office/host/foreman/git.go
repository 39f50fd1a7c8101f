package foreman

import (
	"context"
	"io"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/rpc"
	"holdco/internal/watched"
	"holdco/office"
	"holdco/office/host/gitserver"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/events"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
)

// maxOpenTries is how many times the plugin tries to open the repository, not counting tries for which the servers were unavailable. It
// then reports the error, and the servers fail the firm.
const maxOpenTries = 3

// gitPlugin is the plugin for a firm's git sandbox. It opens the repository, and implements gitserver.Office by calling the
// servers.
type gitPlugin struct {
	plugin.Base
	git watched.Value[*gitserver.Git] // nil until the repository is open
	// signal is stored each time that the sandbox's wiring arrives.
	signal watched.Value[[]byte]
}

func gitHooks(base plugin.Base) agent.Hooks {
	g := &gitPlugin{Base: base}
	return agent.Hooks{Run: g.run, Serve: g.serve, Configure: g.signal.Store}
}

func (g *gitPlugin) run(ctx context.Context, guest *channel.Client) {
	state := &officerpc.GitState{Sandbox: g.Placement}
	for failures := 0; ; {
		git, err := g.open(ctx, guest)
		if err == nil {
			g.git.Store(git)
			defer g.git.Store(nil)
			break
		}
		if !rpc.Sleep(ctx, plugin.RetryInterval) {
			return
		}
		if status.Code(err) != codes.Unavailable {
			failures++
		}
		if failures == maxOpenTries {
			state.Failure = plugin.UTF8(status.Convert(err).Message())
			break
		}
	}
	plugin.Call(ctx, &g.Base, "reporting on the repository", g.Office.GitUp, state)
	if git, _ := g.git.Load(); git != nil && git.Reviews != nil {
		go g.followMerges(ctx, git) // A merge that is under way must not delay the return.
	}
	<-ctx.Done()
}

func (g *gitPlugin) open(ctx context.Context, guest *channel.Client) (git *gitserver.Git, err error) {
	stored, err := g.Office.GetRepository(ctx, g.Placement)
	if err != nil {
		return nil, err
	}
	settings := gitserver.Settings{ReleaseFolder: gitserver.SiteFolder, Start: stored.GetStartCommit(), AccessClosed: stored.GetAccessClosed()}
	if stored.GetDirect() {
		settings.ReleaseFolder = gitserver.NoFolder
	} else if stored.GetManifests() {
		settings.ReleaseFolder = gitserver.ManifestFolder
	}
	if stored.GetReview() != nil {
		settings.Reviews, settings.Orders = g, ordersOf(stored.GetReview())
	}
	if stored.GetBundle() == nil {
		return gitserver.Open(ctx, guest, g, settings, nil)
	}
	err = g.Download(ctx, stored.GetBundle(), func(bundle io.Reader) error {
		git, err = gitserver.Open(ctx, guest, g, settings, bundle)
		return err
	})
	return git, err
}

// serve answers a worker's connection to git. from names the worker's sandbox, and the servers have checked that it belongs to
// this firm.
func (g *gitPlugin) serve(ctx context.Context, _, from string, conn net.Conn) {
	defer conn.Close()
	if git, err := g.git.Await(ctx, func(git *gitserver.Git) bool { return git != nil }); err == nil {
		_, worker := officerpc.SplitName(from)
		git.Serve(ctx, conn, worker)
	}
}

// logged logs an error from the servers, since the worker will not be shown its text, and returns the error. It doesn't log once ctx has
// ended, nor FailedPrecondition, which is normal when a firm has ended.
func (g *gitPlugin) logged(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && status.Code(err) != codes.FailedPrecondition {
		g.Log.Warn("git got no answer from the office", "cause", status.Convert(err).Message())
	}
	return err
}

func (g *gitPlugin) Authorize(ctx context.Context, worker, password string) (string, error) {
	reply, err := g.Office.Authorize(ctx, &officerpc.Login{Sandbox: g.Placement, Worker: worker, Password: plugin.UTF8(password)})
	if err == nil && !reply.GetAuthentic() {
		return "", gitserver.ErrWrongPassword
	}
	return reply.GetLevel(), g.logged(ctx, err)
}

func (g *gitPlugin) Pushed(ctx context.Context, p office.Pushed, bundle io.ReadSeeker) error {
	blob, err := g.Upload(ctx, bundle)
	if err != nil {
		return g.logged(ctx, err)
	}
	return g.reportPush(ctx, p, blob)
}

// reportPush asks the servers to store a push whose bundle they have, and records it unless they refuse. If their answer is lost, they
// may have stored it.
func (g *gitPlugin) reportPush(ctx context.Context, p office.Pushed, blob *api.Blob) error {
	push := &officerpc.Push{Sandbox: g.Placement, Worker: p.Worker, Bundle: blob, Fresh: p.Fresh, Refs: lists.Map(p.Refs, refMessage),
		Version: p.Version, PullRequests: p.PullRequests}
	var changed []events.Ref
	for _, ref := range p.Refs {
		changed = append(changed, events.Ref{Name: ref.Name, Old: ref.Old, New: ref.New, Commits: newest(ref.History)})
	}
	event := events.Push{Worker: p.Worker, Action: "allow", PushContent: &events.PushContent{Refs: changed, Fresh: newest(p.Fresh), Bundle: blob.GetDigest()}}
	_, err := g.Office.Pushed(ctx, push)
	if err != nil {
		event.Action, event.Reason = "unknown", "the servers' answer was lost, so they may have stored the push: "+plugin.UTF8(status.Convert(err).Message())
	}
	if status.Code(err) != codes.FailedPrecondition {
		g.Record(event)
	}
	return g.logged(ctx, err)
}

func (g *gitPlugin) Bundle(ctx context.Context) (*api.Blob, error) {
	stored, err := g.Office.GetRepository(ctx, g.Placement)
	return stored.GetBundle(), g.logged(ctx, err)
}

func refMessage(ref office.Ref) *officerpc.Ref {
	return &officerpc.Ref{Name: plugin.UTF8(ref.Name), Old: plugin.UTF8(ref.Old), New: plugin.UTF8(ref.New), History: ref.History, Authors: ref.Authors, Writers: ref.Writers}
}

func (g *gitPlugin) PushRefused(ctx context.Context, p office.PushRefused) {
	g.Record(events.Push{Worker: p.Worker, Action: "deny", Reason: p.Reason})
	_, err := g.Office.PushRefused(ctx, &officerpc.PushRefusal{Sandbox: g.Placement, Worker: p.Worker, Reason: plugin.UTF8(p.Reason), Admin: p.Admin})
	_ = g.logged(ctx, err) // The push stays refused even if this report fails.
}

func (g *gitPlugin) Released(ctx context.Context, release office.Released, archive *spool.File) (err error) {
	if archive != nil {
		release.Site, err = g.Upload(ctx, archive)
	}
	if err == nil {
		_, err = g.Office.Released(ctx, &officerpc.Release{Sandbox: g.Placement, Tag: plugin.UTF8(release.Tag), Commit: plugin.UTF8(release.Commit),
			Site: release.Site, Problem: plugin.UTF8(release.Problem), Omitted: plugin.UTF8(release.Omitted), Authors: release.Authors})
	}
	return g.logged(ctx, err)
}
