package scheduler

import (
	"maps"
	"slices"
	"strings"
	"time"

	"holdco/internal/wire"
)

// maxRankings bounds the shapes of sandbox whose rankings are kept. Any other costs a pass over the hosts.
const maxRankings = 16

// request is a sandbox that looks for a host.
type request struct {
	*wire.Sandbox
	demands []string
	shape   shape
	created time.Time
	arrival int
}

// shape is all of a sandbox that its options depend on, but for the labels that it asks of a host.
type shape struct {
	firm, isolation, placement, demands, image, arch, root string
	lastHost, failedOn, programs                           string
	asVM, otherwise                                        amount
	level                                                  uint32
}

func newRequest(sandbox *wire.Sandbox) *request {
	info, image := sandbox.GetInfo(), sandbox.GetImage()
	w, p := &request{Sandbox: sandbox, demands: demands(sandbox), created: info.GetCreatedAt().AsTime()}, info.GetProfile()
	w.shape = shape{info.GetFirm(), isolationOf(p), p.GetPlacement(), strings.Join(w.demands, " "),
		imageKind(sandbox), image.GetArch(), image.GetRoot().GetDigest(), sandbox.GetLastHost(), strings.Join(sandbox.GetFailedOn(), " "),
		strings.Join(sandbox.GetWiring().GetPrograms(), " "), reserve(p, "vm"), reserve(p, ""), sandbox.GetWiring().GetLevel()}
	return w
}

func (w *request) sameShape(other *request) bool {
	return w.shape == other.shape && maps.Equal(w.GetInfo().GetProfile().GetHostLabels(), other.GetInfo().GetProfile().GetHostLabels())
}

// ranking is a knockout between the hosts, for sandboxes of one shape. When a host changes, only its own
// matches are played again.
type ranking struct {
	request *request
	// best has each host's best option, in the order of the fleet's loads.
	best []option
	// winners[i] has won between winners[2i] and winners[2i+1]. Its second half is the hosts themselves.
	winners []*option
	// stale lists the hosts that have changed, each of which has a nil among the winners.
	stale []int
}

// rank returns an up-to-date ranking for sandboxes like w.
func (f *Fleet) rank(w *request) *ranking {
	var r *ranking
	if i := slices.IndexFunc(f.rankings, func(r *ranking) bool { return r.request.sameShape(w) }); i >= 0 {
		r = f.rankings[i]
		f.rankings = slices.Delete(f.rankings, i, i+1)
		for _, at := range r.stale {
			r.evaluateHost(f.loads[at])
		}
		for _, at := range r.stale {
			for i := (len(r.best) + at) / 2; i > 0; i /= 2 {
				r.updateWinner(i)
			}
		}
		r.stale = r.stale[:0]
	} else {
		r = &ranking{request: w, best: make([]option, len(f.loads)), winners: make([]*option, 2*len(f.loads))}
		for _, l := range f.loads {
			r.evaluateHost(l)
		}
		for i := len(r.best) - 1; i > 0; i-- {
			r.updateWinner(i)
		}
	}
	f.rankings = slices.Insert(f.rankings[:min(len(f.rankings), maxRankings-1)], 0, r)
	return r
}

func (r *ranking) markStale(at int) {
	if leaf := &r.winners[len(r.best)+at]; *leaf != nil {
		*leaf, r.stale = nil, append(r.stale, at)
	}
}

func (r *ranking) evaluateHost(host *hostLoad) {
	best := &r.best[host.index]
	best.host, r.winners[len(r.best)+host.index] = nil, best
	for o := range options(host, r.request) {
		if best.host == nil || better(&o, best) {
			*best = o
		}
	}
}

func (r *ranking) updateWinner(i int) {
	if r.winners[i] = r.winners[2*i]; better(r.winners[2*i+1], r.winners[i]) {
		r.winners[i] = r.winners[2*i+1]
	}
}

// first is nil if there are no hosts.
func (r *ranking) first() *option {
	if len(r.best) == 0 {
		return nil
	}
	return r.winners[1]
}
