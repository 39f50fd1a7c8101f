package gitserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"holdco/office"
	"holdco/office/host/internal/spool"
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
		if refused := preReceive(level, c.updates, r.stored); refused != nil {
			return r.forFirm(refused)
		}
		ctx, cancel := uninterrupted(ctx)
		defer cancel()
		r.bytesSinceGC += pack.Size() + packOverhead
		if report, err = r.apply(ctx, c, pack); err != nil {
			return err
		}
		before := r.released
		if r.reportRelease(ctx) != nil {
			r.retryReleaseInBackground()
			report = c.remark("The push is stored. Its release is delayed, and will follow by itself.") + report
		} else if text := r.releaseRemark(before, c.updates); text != "" {
			report = c.remark(text) + report
		}
		return nil
	})
	return report, err
}

// apply runs git receive-pack and stores the result. If it fails, the next withRefLock undoes the push.
func (r request) apply(ctx context.Context, c *pushCommands, pack io.Reader) (string, error) {
	r.dirty = true
	report, err := r.repo.output(ctx, io.MultiReader(&c.raw, pack), receivePack, "--stateless-rpc", repoDir)
	if err != nil {
		return "", err
	}
	refs, err := r.readRefs(ctx)
	if err != nil {
		return "", err
	}
	changed, declined, err := classifyUpdates(c.updates, r.stored, refs)
	if err != nil {
		return "", err
	}
	if len(changed) > 0 {
		if err := r.store(ctx, changed, refs); err != nil {
			return "", err
		}
	}
	r.stored, r.dirty = refs, false
	if len(declined) > 0 {
		r.office.PushRefused(ctx, office.PushRefused{Worker: r.worker, Reason: "git itself declines " + declined[0]})
	}
	return string(report), nil
}

func (r request) store(ctx context.Context, changed []office.Ref, refs []ref) error {
	bundle, err := spool.Fill(maxBundle, func(w io.Writer) error {
		if len(refs) == 0 {
			return nil // Git can't make an empty bundle.
		}
		return r.repo.git(ctx, nil, w, "bundle", "create", "-", "--all")
	})
	if errors.Is(err, spool.ErrTooLarge) {
		return &refusal{rule: fmt.Sprintf("the repository holds at most %d MiB", maxBundle>>20),
			advice: "Take large files out of the commits, or delete the branches that hold some"}
	} else if err != nil {
		return err
	}
	defer bundle.Close()
	push, err := r.trace(ctx, changed)
	if err != nil {
		return err
	}
	if r.office.Pushed(ctx, push, bundle) != nil {
		return &refusal{rule: "the push could not be stored", advice: "Nothing was changed; push again in a moment"}
	}
	return nil
}

// classifyUpdates splits the requested updates into those that git made and those that it declined. It fails if git changed
// another ref.
func classifyUpdates(asked []office.Ref, before, after []ref) (changed []office.Ref, declined []string, err error) {
	was, is := idsByName(visibleRefs(before)), idsByName(visibleRefs(after))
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

// These limit what trace reports: at most maxTraced commits in a list, and the history of at most maxTracedRefs refs besides main.
const (
	maxTraced     = 2000
	maxTracedRefs = 10
)

func needsAdmin(r office.Ref) bool {
	return r.Name == mainBranch || strings.HasPrefix(r.Name, tagPrefix)
}

// trace finds the new commits in a push, and the history of main and of the tags that it changed. The office uses them to tell
// whose work reaches production.
func (r request) trace(ctx context.Context, changed []office.Ref) (office.Pushed, error) {
	push := office.Pushed{Worker: r.worker, Refs: changed}
	var revisions []string
	traced := 0
	for i, ref := range changed {
		if ref.New == noObject {
			continue
		}
		revisions = append(revisions, ref.New)
		if ref.Name == mainBranch || needsAdmin(ref) && traced < maxTracedRefs {
			history, err := r.repo.commits(ctx, []string{ref.New})
			if err != nil {
				return push, err
			}
			changed[i].History, traced = history, traced+1
		}
	}
	if len(revisions) == 0 {
		return push, nil
	}
	for _, old := range r.stored {
		revisions = append(revisions, "^"+old.id)
	}
	var err error
	push.Fresh, err = r.repo.commits(ctx, revisions)
	return push, err
}

// commits lists the newest commits that revisions select.
func (r repository) commits(ctx context.Context, revisions []string) ([]string, error) {
	out, err := r.output(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), "rev-list", "--stdin", "--max-count="+strconv.Itoa(maxTraced))
	ids := strings.Fields(string(out))
	for _, id := range ids {
		if !objectID.MatchString(id) {
			return nil, fmt.Errorf("git listed the commit %.100q", id)
		}
	}
	return ids, err
}
