// Package gitserver runs on a host, in the agent, and serves a firm's git repository. The real git does the work in the firm's
// git sandbox. This package speaks HTTP to workers, asks the office to authorize every request, and delays the answer to a push
// until the servers have stored it. It never runs git on the host, and identifies a worker only by the sandbox that a connection
// came from.
package gitserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/office"
	"holdco/office/host/internal/spool"
)

// Path is the path in the repository's URL. The URL's host is office.GitHost.
const Path = "/repo.git"

// A release is the content of one of these folders of the repository, depending on the firm's kind of production.
const (
	SiteFolder     = "public"
	ManifestFolder = "deploy"
	// NoFolder is for a firm whose tags release nothing.
	NoFolder = ""
)

// The levels of a grant on git, as office.GitLevel returns them.
const (
	levelRead  = "read"
	levelWrite = "write"
	levelAdmin = "admin"
)

const (
	maxPush         = 64 << 20
	maxBundle       = 128 << 20
	maxFetchRequest = 4 << 20
	maxRefs         = 1000
	// maxRequests is how many of one worker's requests are served at once.
	maxRequests = 8
	// requestTimeout limits a request and, separately, the storing of a push.
	requestTimeout = 10 * time.Minute
)

// ErrWrongPassword is what Office.Authorize returns for a password that is not the worker's.
var ErrWrongPassword = errors.New("wrong password")

// Office authorizes requests, and stores pushes and releases. A worker never sees the text of its errors, so an implementation
// must log them. A method must not use a reader after it has returned.
type Office interface {
	// Authorize returns the worker's current level of access, or ErrWrongPassword.
	Authorize(ctx context.Context, worker, password string) (level string, err error)
	// Pushed stores the repository's new bundle, and returns once the servers have committed the push. The bundle of a repository
	// with no refs is empty. After an error, only Bundle can tell whether they committed it.
	Pushed(ctx context.Context, push office.Pushed, bundle io.ReadSeeker) error
	// Bundle names the bundle that the servers have stored, or returns nil if there is none.
	Bundle(ctx context.Context) (*api.Blob, error)
	// Download passes a stored bundle to use.
	Download(ctx context.Context, bundle *api.Blob, use func(io.Reader) error) error
	// PushRefused reports a push that was refused.
	PushRefused(ctx context.Context, push office.PushRefused)
	// Released reports the release-* tag that was pushed last. It is retried until it succeeds, and every Open calls it again. archive is
	// a zip of deploy/, or a zip of public/ that site.Check accepts. If there is none, archive is nil and release.Problem says why.
	Released(ctx context.Context, release office.Released, archive *spool.File) error
}

// Settings say how a firm's repository is served.
type Settings struct {
	// ReleaseFolder is SiteFolder, ManifestFolder or NoFolder.
	ReleaseFolder string
	// Start is the commit that the firm started from, or "".
	Start string
	// AccessClosed says that the firm takes no requests for access.
	AccessClosed bool
	// Reviews and Orders are nil unless the firm can have pull requests. Orders are those that name the bundle which Open is given.
	// From then on they are the last that were adopted, and refLock guards them.
	Reviews Reviews
	Orders  *office.ReviewOrders
}

// Git serves one firm's repository. It works for as long as the channel to its sandbox does.
type Git struct {
	Settings

	repo   repository
	office Office
	// underReview says that only a merge changes main and the tags.
	underReview bool

	// refLock must be held to list or change refs. It also guards the fields from here to retrying.
	refLock       *semaphore.Weighted
	stored        state           // the state of the last bundle that the office stored, and the commits that have been kept since
	dirty         bool            // the sandbox's refs may differ from stored
	unanswered    bool            // in a firm with no Reviews, the servers may have stored a push that stored lacks
	bytesSinceGC  int64           // roughly the bytes pushed since the last git gc
	released      ref             // the last release that the office accepted
	report        office.Released // what the office was told of that release
	mergeFailures int             // how often in a row git has failed at a merge
	retrying      bool

	mu       sync.Mutex
	requests map[string]int // the number of requests being served, by worker
}

// Open creates the repository in the guest from restore, the last stored bundle, or creates an empty one if restore is nil. It
// replaces what the sandbox held, since that may include a push that was never acknowledged.
func Open(ctx context.Context, guest *channel.Client, o Office, settings Settings, restore io.Reader) (*Git, error) {
	g := &Git{Settings: settings, repo: repository{guest}, office: o, underReview: settings.Orders != nil && settings.Orders.Enforced,
		refLock: semaphore.NewWeighted(1), requests: map[string]int{}}
	if err := g.load(ctx, restore); err != nil {
		return nil, err
	}
	// Report the newest release again, in case the previous host died after storing a push but before reporting its release.
	if err := g.reportRelease(ctx); err != nil {
		return nil, fmt.Errorf("reporting the firm's newest release: %w", err)
	}
	if g.Reviews == nil {
		return g, nil
	}
	if err := g.repo.checkCanMerge(ctx); err != nil {
		return nil, err
	}
	if err := g.adopt(ctx, g.Orders); err != nil {
		return nil, fmt.Errorf("reading the firm's pull requests: %w", err)
	}
	return g, nil
}

// load makes the sandbox's repository, and g.stored, those of a bundle. restore is nil for an empty repository.
func (g *Git) load(ctx context.Context, restore io.Reader) error {
	if err := g.repo.create(ctx, restore); err != nil {
		return fmt.Errorf("making the firm's repository: %w", err)
	}
	refs, err := g.repo.refs(ctx)
	g.stored = parseState(refs, g.underReview)
	if err == nil && len(refs) > 0 {
		if g.Start != "" && !slices.Contains(g.stored.kept, g.Start) {
			g.stored.kept = append(g.stored.kept, g.Start)
		}
		err = g.restoreState(ctx)
	}
	if err != nil {
		return fmt.Errorf("reading the firm's repository: %w", err)
	}
	return nil
}

// reload replaces the repository with a stored bundle, or with an empty repository if bundle is nil.
func (g *Git) reload(ctx context.Context, bundle *api.Blob) error {
	g.released = ref{}
	if bundle == nil {
		return g.load(ctx, nil)
	}
	return g.office.Download(ctx, bundle, func(content io.Reader) error { return g.load(ctx, content) })
}

// withRefLock locks the refs, makes them those that the servers have stored, and calls do. Otherwise a worker who repeated a push
// that was not stored would be told "Everything up-to-date", and the next push would erase a stored one whose answer was lost.
func (g *Git) withRefLock(ctx context.Context, do func() error) error {
	if err := g.refLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.refLock.Release(1)
	if err := g.prepare(ctx); err != nil {
		return err
	}
	return do()
}

// prepare makes the sandbox's repository the one that the servers have stored, with any merge that they have ordered.
func (g *Git) prepare(ctx context.Context) (err error) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	switch {
	case g.Reviews != nil:
		err = g.followOrders(ctx)
	case g.unanswered:
		err = g.reloadStored(ctx)
	default:
		return g.cleanUp(ctx)
	}
	if err != nil {
		g.retryInBackground()
	}
	return err
}

// reloadStored settles a push that got no answer, by loading whichever bundle the servers have.
func (g *Git) reloadStored(ctx context.Context) error {
	bundle, err := g.office.Bundle(ctx)
	if err != nil {
		return err
	}
	if err := g.reload(ctx, bundle); err != nil {
		return err
	}
	g.unanswered = false
	return g.reportRelease(ctx)
}

// cleanUp undoes a failed push, and from time to time drops the objects that no ref leads to.
func (g *Git) cleanUp(ctx context.Context) error {
	if g.dirty {
		if err := g.restoreState(ctx); err != nil {
			return err
		}
	}
	if g.bytesSinceGC > maxPush/2 {
		g.bytesSinceGC = 0
		return g.repo.git(ctx, nil, nil, "gc", "--quiet", "--prune=now")
	}
	return nil
}

// uninterrupted returns a context for changing the repository, which a worker can't cancel by hanging up.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
}
