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
	"holdco/office"
	"holdco/office/host/gitserver"
	"holdco/office/internal/officerpc"
)

// openTries is how often the repository may fail to open before its firm does.
const openTries = 3

// repository is the care of a firm's git sandbox.
type repository struct {
	servers servers
	box     agent.Sandbox
	git     latch[*gitserver.Git]
}

func (s servers) attendGit(box agent.Sandbox) agent.Hooks {
	r := &repository{servers: s, box: box}
	return agent.Hooks{Run: r.run, Serve: r.serve}
}

func (r *repository) run(ctx context.Context, guest *channel.Client) {
	state := &officerpc.GitState{Sandbox: r.box.Placement}
	for failures := 0; ; {
		git, err := r.open(ctx, guest)
		if err == nil {
			r.git.set(git)
			defer r.git.set(nil)
			break
		}
		if !rpc.Sleep(ctx, retryAfter) {
			return
		}
		if status.Code(err) != codes.Unavailable {
			failures++
		}
		if failures == openTries {
			state.Failure = text(status.Convert(err).Message())
			break
		}
	}
	persist(ctx, r.box.Log, "reporting on the repository", func() error {
		_, err := r.servers.GitUp(ctx, state)
		return err
	})
	<-ctx.Done()
}

func (r *repository) open(ctx context.Context, guest *channel.Client) (git *gitserver.Git, err error) {
	stored, err := r.servers.GetRepository(ctx, r.box.Placement)
	if err != nil {
		return nil, err
	}
	folder := gitserver.SiteFolder
	if stored.GetDirect() {
		folder = gitserver.NoFolder
	} else if stored.GetManifests() {
		folder = gitserver.ManifestFolder
	}
	if stored.GetBundle() == nil {
		return gitserver.Open(ctx, guest, r, folder, nil)
	}
	err = r.servers.download(ctx, stored.GetBundle(), func(bundle io.Reader) error {
		git, err = gitserver.Open(ctx, guest, r, folder, bundle)
		return err
	})
	return git, err
}

// serve takes a worker's connection. The servers routed it here, so from is a sandbox of this firm.
func (r *repository) serve(ctx context.Context, _, from string, conn net.Conn) {
	defer conn.Close()
	if git := r.git.await(ctx); git != nil {
		_, worker := officerpc.SplitName(from)
		git.Serve(ctx, conn, worker)
	}
}

// logged passes on an error that the worker will not be shown.
func (r *repository) logged(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && status.Code(err) != codes.FailedPrecondition {
		r.box.Log.Warn("git got no answer from the office", "cause", status.Convert(err).Message())
	}
	return err
}

func (r *repository) Authorize(ctx context.Context, worker, password string) (string, error) {
	reply, err := r.servers.Authorize(ctx, &officerpc.Login{Sandbox: r.box.Placement, Worker: worker, Password: text(password)})
	if err == nil && !reply.GetAuthentic() {
		return "", gitserver.ErrWrongPassword
	}
	return reply.GetLevel(), r.logged(ctx, err)
}

func (r *repository) Pushed(ctx context.Context, p office.Pushed, bundle io.ReadSeeker) error {
	blob, err := r.servers.upload(ctx, bundle)
	if err != nil {
		return r.logged(ctx, err)
	}
	push := &officerpc.Push{Sandbox: r.box.Placement, Worker: p.Worker, Bundle: blob, Fresh: p.Fresh}
	var changed []map[string]any
	for _, ref := range p.Refs {
		push.Refs = append(push.Refs, &officerpc.Ref{Name: text(ref.Name), Old: text(ref.Old), New: text(ref.New), History: ref.History})
		changed = append(changed, map[string]any{"ref": ref.Name, "old": ref.Old, "new": ref.New, "commits": newest(ref.History)})
	}
	if _, err = r.servers.Pushed(ctx, push); err == nil {
		r.box.Record("push", map[string]any{"worker": p.Worker, "action": "allow", "refs": changed, "fresh": newest(p.Fresh), "bundle": blob.GetDigest()})
	}
	return r.logged(ctx, err)
}

func (r *repository) PushRefused(ctx context.Context, p office.PushRefused) {
	r.box.Record("push", map[string]any{"worker": p.Worker, "action": "deny", "reason": p.Reason})
	_, err := r.servers.PushRefused(ctx, &officerpc.PushRefusal{Sandbox: r.box.Placement, Worker: p.Worker, Reason: text(p.Reason), Admin: p.Admin})
	_ = r.logged(ctx, err) // the push stays refused
}

func (r *repository) Released(ctx context.Context, release gitserver.Release) (err error) {
	var site *api.Blob
	if release.Site != nil {
		site, err = r.servers.upload(ctx, release.Site)
	}
	if err == nil {
		_, err = r.servers.Released(ctx, &officerpc.Release{Sandbox: r.box.Placement, Tag: text(release.Tag), Commit: text(release.Commit),
			Site: site, Problem: text(release.Problem)})
	}
	return r.logged(ctx, err)
}
