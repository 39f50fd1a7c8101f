package gitserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"holdco/office"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/lists"
)

// packOverhead is added to bytesSinceGC for each push, because every push leaves a pack file and many packs slow git down.
const packOverhead = 512 << 10

// push handles a push. It reads the whole pack before it takes the lock on refs, so a slow worker delays nobody.
func (r request) push(ctx context.Context, body io.Reader) error {
	c, err := readCommands(body)
	if err != nil {
		return malformed(err)
	}
	var report string
	if len(c.updates) > 0 { // Before a large push, git sends a push with no updates to test its password.
		if report, err = r.receive(ctx, c, body); err != nil {
			refused := asRefusal(err)
			r.office.PushRefused(ctx, office.PushRefused{Worker: r.worker, Reason: refused.rule, Admin: slices.ContainsFunc(c.updates, needsAdmin)})
			report = c.reject(refused)
		}
	}
	r.reply(receivePack+"-result", report)
	return nil
}

// receive checks and applies a push, and returns git's report. Every update that the report shows as done is stored by then.
func (r request) receive(ctx context.Context, c *pushCommands, body io.Reader) (report string, err error) {
	pack, err := spool.Copy(body, maxPush)
	if errors.Is(err, spool.ErrTooLarge) {
		// Drain the body, because git reads no answer until it has sent everything.
		_, _ = io.CopyN(io.Discard, body, 16*maxPush)
		return "", &refusal{rule: fmt.Sprintf("one push carries at most %d MiB", maxPush>>20),
			advice: "Take large files out of the commits, or push fewer commits at a time"}
	} else if err != nil {
		return "", err
	}
	defer pack.Close()
	err = r.withRefLock(ctx, func() error {
		level, err := r.level(ctx) // The grant may have been revoked during the upload.
		if err != nil {
			return err
		}
		if refused := r.preReceive(level, c.updates, r.stored); refused != nil {
			return refused
		}
		ctx, cancel := uninterrupted(ctx)
		defer cancel()
		r.bytesSinceGC += pack.Size() + packOverhead
		if report, err = r.apply(ctx, c, pack, level); err != nil {
			return err
		}
		before, remarks := r.released, []string{"The push is stored. Its release is delayed, and will follow by itself."}
		if r.reportRelease(ctx) != nil {
			r.retryInBackground()
		} else {
			remarks = r.releaseRemarks(before, c.updates)
		}
		if n := len(lists.Filter(c.updates, func(update office.Ref) bool { return !isPushable(update.Name) })); n > 0 {
			remarks = append(remarks, fmt.Sprintf("Left out %d of this push's refs, since %s.", n, onlyPushable))
		}
		for _, text := range slices.Backward(remarks) {
			report = c.remark(text) + report
		}
		return nil
	})
	return report, err
}

// apply runs git receive-pack and stores the result. If it fails, the next withRefLock undoes the push, unless the servers
// have stored it.
func (r request) apply(ctx context.Context, c *pushCommands, pack io.Reader, level string) (string, error) {
	r.dirty = true
	if r.underReview { // A cut in a branch's history would give its merge another base than its reviewers see.
		c.shallow = nil
	}
	if err := r.repo.expectShallow(ctx, c.shallow); err != nil {
		return "", err
	}
	report, err := r.repo.output(ctx, io.MultiReader(&c.raw, pack), append(excuseFlaws(), receivePack, "--stateless-rpc", repoDir)...)
	if err != nil {
		return "", err
	}
	refs, err := r.repo.refs(ctx)
	if err != nil {
		return "", err
	}
	// The branch with which an admin brings in a repository is its default branch, whatever its name.
	candidate := ""
	if level == levelAdmin {
		candidate = r.stored.firstBranch(c.updates)
	}
	next := r.stored.withVisible(refs, candidate)
	changed, declined, err := classifyUpdates(c.updates, r.stored.visible, next.visible)
	if err != nil {
		return "", err
	}
	if len(changed) > 0 { // Otherwise the refs stay dirty, since git may have changed which commits are shallow.
		if err := r.store(ctx, changed, next); err != nil {
			return "", err
		}
	}
	if len(declined) > 0 {
		r.office.PushRefused(ctx, office.PushRefused{Worker: r.worker, Reason: "git itself declines " + declined[0]})
	}
	return string(report), nil
}

// store completes next, the state after a push, has the servers store it, and makes it r.stored.
func (r request) store(ctx context.Context, changed []office.Ref, next state) (err error) {
	if next.work, err = r.repo.recordWork(ctx, r.worker, r.stored); err != nil {
		return err
	}
	if next.shallow, err = r.repo.findShallow(ctx, next); err != nil {
		return err
	}
	// Where tags release nothing, checks take main for the release, so every commit that main has been at is kept.
	if tip := idsByName(next.visible)[mainBranch]; r.ReleaseFolder == NoFolder && tip != "" && !slices.Contains(next.kept, tip) {
		next.kept = append(slices.Clip(next.kept), tip)
	}
	bundle, err := r.repo.bundle(ctx, next)
	if err != nil {
		return err
	}
	defer bundle.Close()
	push, err := r.describePush(ctx, changed, next)
	if err != nil {
		return err
	}
	if r.Reviews != nil {
		push.Version, push.PullRequests = r.Orders.Version, uint64(len(r.Orders.Heads))
		if err := r.repo.findWriters(ctx, next, push.Refs); err != nil {
			return err
		}
	}
	if r.office.Pushed(ctx, push, bundle) != nil {
		// The servers may have committed it all the same. Its release must then follow, even if nobody uses git again.
		r.unanswered = r.Reviews == nil
		r.retryInBackground()
		return &refusal{rule: "the push could not be stored", advice: "Wait a moment, and push again"}
	}
	r.noteStored(next)
	return nil
}

// bundle gives the sandbox's repository a state, and returns a bundle of it.
func (r repository) bundle(ctx context.Context, s state) (*spool.File, error) {
	if err := r.setState(ctx, s); err != nil {
		return nil, err
	}
	bundle, err := spool.Fill(maxBundle, func(w io.Writer) error {
		if len(s.refs()) == 0 {
			return nil // Git can't make an empty bundle.
		}
		return r.git(ctx, nil, w, "bundle", "create", "-", "--all")
	})
	if errors.Is(err, spool.ErrTooLarge) {
		return nil, &refusal{rule: fmt.Sprintf("the repository holds at most %d MiB", maxBundle>>20),
			advice: "Take large files out of the commits, or delete the branches that hold some"}
	}
	return bundle, err
}

// noteStored notes that the servers have stored the state that the sandbox now has.
func (g *Git) noteStored(s state) {
	g.stored, g.dirty = s, false
	if g.Reviews != nil {
		g.Orders.Version++
	}
}

// classifyUpdates splits the requested updates into those that git made and those that it declined. It fails if git changed
// another ref.
func classifyUpdates(asked []office.Ref, before, after []ref) (changed []office.Ref, declined []string, err error) {
	was, is := idsByName(before), idsByName(after)
	for _, update := range asked {
		old, now := cmp.Or(was[update.Name], noObject), cmp.Or(is[update.Name], noObject)
		if now != update.New {
			declined = append(declined, update.Name)
		} else if now != old {
			changed = append(changed, office.Ref{Name: update.Name, Old: old, New: now})
			was[update.Name] = is[update.Name]
		}
	}
	for _, names := range []map[string]string{was, is} {
		for name := range names {
			if was[name] != is[name] {
				return nil, nil, fmt.Errorf("git changed %q, which the push did not ask for", name)
			}
		}
	}
	return changed, declined, nil
}

func idsByName(refs []ref) map[string]string {
	ids := map[string]string{}
	for _, ref := range refs {
		ids[ref.name] = ref.id
	}
	return ids
}
