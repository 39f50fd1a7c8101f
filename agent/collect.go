package agent

import (
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/rpc"
)

const collectInterval = 30 * time.Second

// collectImages keeps in the cache what sandboxes here run on and, while the disk has room, the cluster's other images.
func (a *Agent) collectImages() {
	for rpc.Sleep(a.ctx, collectInterval) {
		// Without a lease, the host may not know yet which sandboxes it has.
		host, err := a.describe()
		if err != nil || len(host.GetCached()) == 0 || !a.lease.held() {
			continue
		}
		stored, err := a.images.engine.ListImages(a.ctx, &emptypb.Empty{})
		if err != nil {
			continue
		}
		listed := map[string]bool{}
		for _, image := range stored.GetImages() {
			for _, blob := range filesOf(image) {
				listed[blob.GetDigest()] = true
			}
		}
		if err := a.images.collect(time.Now(), a.imagesInUse(), func(digest string) bool { return listed[digest] && !host.GetLowDisk() }); err != nil {
			a.log.Warn("unused images could not be removed", "error", err)
		}
	}
}

func (a *Agent) imagesInUse() map[string]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	digests := map[string]bool{}
	for _, sb := range a.sandboxes {
		for _, blob := range filesOf(sb.assignment.Load().GetSandbox().GetImage()) {
			digests[blob.GetDigest()] = true
		}
	}
	return digests
}
