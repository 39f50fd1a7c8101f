package scheduler

import (
	"maps"
	"slices"
	"strings"
	"time"

	"holdco/internal/wire"
)

// maxRankings bounds the cached rankings. Placing a sandbox for which no ranking is cached costs a pass over all hosts.
const maxRankings = 16

// request is a sandbox that needs a host.
type request struct {
	*wire.Sandbox
	demands []string
	shape   shape
	created time.Time
	arrival int
}

// shape holds the properties of a sandbox that decide where it goes, so that sandboxes which are alike can share a ranking. The host
// labels that a sandbox asks for matter too, but a map is not comparable, so sameShape checks those separately.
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

// ranking is a tournament tree that finds the best host for sandboxes of one shape. When a host changes, only the comparisons on
// its path to the root are repeated.
type ranking struct {
	request *request
	// best holds each host's best option, in the order of Fleet.loads.
	best []option
	// winners[i] is the better of winners[2i] and winners[2i+1]. The second half of the slice holds the leaves, one for each host.
	winners []*option
	// stale lists the hosts that have changed. Their leaves are nil until rank evaluates them again.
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
	r.winners[i] = r.winners[2*i]
	if better(r.winners[2*i+1], r.winners[i]) {
		r.winners[i] = r.winners[2*i+1]
	}
}

// first returns the best option, or nil if there are no hosts.
func (r *ranking) first() *option {
	if len(r.best) == 0 {
		return nil
	}
	return r.winners[1]
}
