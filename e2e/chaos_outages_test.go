//go:build full

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file works out when the chaos test's firms could not work, and checks that their clocks stood still then.

const (
	// maxUncountedOutage is the tolerance of checkClock: how much of its outages a firm's clock may wrongly count as working time.
	// Some is needed, because a host that fails just before an election is noticed late.
	maxUncountedOutage = 6 * time.Second
	// A firm must be on hold once its git sandbox has been unusable for heldWithin. In measuring that time, a gap between two
	// samples counts for at most maxSampleGap. A longer gap may mean that the cluster was halted, and so could not begin a hold.
	heldWithin   = 4 * time.Second
	maxSampleGap = 1500 * time.Millisecond
)

// sample is the cluster's state as read at some moment between asked and answered. Each map is keyed by name.
type sample struct {
	asked, answered time.Time
	hosts           map[string]*api.Host
	sandboxes       map[string]*api.Sandbox
	firms           map[string]*api.Firm
}

type sampler struct {
	ctx    context.Context
	server func() *grpc.ClientConn

	mu      sync.Mutex
	samples []sample
}

func (s *sampler) run() {
	for conn := s.server(); rpc.Sleep(s.ctx, 400*time.Millisecond); {
		if !s.take(conn) {
			conn = s.server()
		}
	}
}

func (s *sampler) take(conn *grpc.ClientConn) (answered bool) {
	ctx, cancel := context.WithTimeout(s.ctx, 2*time.Second)
	defer cancel()
	asked := time.Now()
	var hosts *api.ListHostsResponse
	var sandboxes *api.ListSandboxesResponse
	var firms *api.ListFirmsResponse
	var errs [3]error
	var calls sync.WaitGroup
	calls.Go(func() { hosts, errs[0] = api.NewEngineClient(conn).ListHosts(ctx, &emptypb.Empty{}) })
	calls.Go(func() { sandboxes, errs[1] = api.NewEngineClient(conn).ListSandboxes(ctx, &emptypb.Empty{}) })
	calls.Go(func() { firms, errs[2] = api.NewOfficeClient(conn).ListFirms(ctx, &emptypb.Empty{}) })
	calls.Wait()
	if errors.Join(errs[:]...) != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples, sample{asked, time.Now(), keyedByName(hosts.GetHosts()), keyedByName(sandboxes.GetSandboxes()), keyedByName(firms.GetFirms())})
	return true
}

func keyedByName[T interface{ GetName() string }](items []T) map[string]T {
	named := map[string]T{}
	for _, item := range items {
		named[item.GetName()] = item
	}
	return named
}

func (s *sampler) since(from time.Time) []sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.samples), func(one sample) bool { return one.asked.Before(from) })
}

func (s *sampler) last() sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) == 0 {
		return sample{}
	}
	return s.samples[len(s.samples)-1]
}

// states returns the sequence of states that each host has shown since a time.
func (s *sampler) states(from time.Time) map[string][]string {
	states := map[string][]string{}
	for _, one := range s.since(from) {
		for name, host := range one.hosts {
			states[name] = slices.Compact(append(states[name], host.GetState()))
		}
	}
	return states
}

// busiestHost returns the host with the most sandboxes in the last sample, preferring hosts that are ready.
func (s *sampler) busiestHost(among ...string) string {
	hosts := s.last().hosts
	load := func(name string) int {
		if host := hosts[name]; host.GetState() == wire.Ready {
			return int(host.GetSandboxes())
		}
		return -1
	}
	return slices.MaxFunc(among, func(a, b string) int { return load(a) - load(b) })
}

// outage is a period in which the test knows that some firms could not work.
type outage struct {
	from, until time.Time
	// firms is nil if every firm was affected.
	firms map[string]bool
}

// loseCluster records an outage of all firms that starts now and lasts for the given time.
func (f *fleet) loseCluster(lasts time.Duration) {
	f.outages = append(f.outages, outage{from: time.Now(), until: time.Now().Add(lasts)})
}

// loseHost records that a host has just stopped answering. Its firms can't work until it is back, or their sandboxes are
// replaced. Call back if the host returns sooner than planned.
func (f *fleet) loseHost(host int, lasts time.Duration) (back func()) {
	const replacedAfter = 17 * time.Second // No sandbox is replaced sooner than this.
	lost := outage{from: time.Now(), until: time.Now().Add(min(lasts, replacedAfter)), firms: map[string]bool{}}
	for _, s := range decode[[]sandbox](f.t, f.retryUntilLeader("sandbox", "list", "--json")) {
		if firm, _, ok := strings.Cut(s.Name, "."); ok && s.Host == fmt.Sprint("a", host) {
			lost.firms[firm] = true
		}
	}
	i := len(f.outages)
	f.outages = append(f.outages, lost)
	return func() {
		if now := time.Now(); now.Before(lost.until) {
			f.outages[i].until = now
		}
	}
}

// lostTime adds up a firm's outages between two times, counting overlaps once.
func (f *fleet) lostTime(firm string, from, until time.Time) (lost time.Duration) {
	for _, o := range slices.SortedFunc(slices.Values(f.outages), func(a, b outage) int { return a.from.Compare(b.from) }) {
		begins := slices.MaxFunc([]time.Time{o.from, from}, time.Time.Compare)
		ends := slices.MinFunc([]time.Time{o.until, until}, time.Time.Compare)
		if (o.firms == nil || o.firms[firm]) && ends.After(begins) {
			lost, from = lost+ends.Sub(begins), ends
		}
	}
	return lost
}

// gitOutage returns why a firm's git sandbox is unusable in this sample, or "" if it is not. The text includes the sandbox's epoch
// or the time of its host's fault, so two samples with the same text show one unbroken outage.
func (s sample) gitOutage(firm string) string {
	git := s.sandboxes[firm+".git"]
	host := s.hosts[git.GetHost()]
	switch {
	case git == nil || git.GetState() == wire.Deleting || s.firms[firm].GetOutcome() != "":
		return ""
	case git.GetState() != wire.Running:
		return fmt.Sprintf("is %s at epoch %d", git.GetState(), git.GetEpoch())
	case host.GetState() == wire.Holding || host.GetState() == wire.Silent:
		return fmt.Sprintf("is on a %s host since %s", host.GetState(), host.GetFault().GetSince().AsTime())
	}
	return ""
}

// checkHolds requires that a firm was on hold during each long outage of its git sandbox. It adds all such outages to f.outages.
func (f *fleet) checkHolds(firm string) (checked int) {
	for samples := f.samples.since(time.Time{}); len(samples) > 0; {
		cause, n := samples[0].gitOutage(firm), 1
		for n < len(samples) && samples[n].gitOutage(firm) == cause {
			n++
		}
		during, lost := samples[:n], outage{samples[0].answered, samples[n-1].asked, map[string]bool{firm: true}}
		samples = samples[n:]
		if cause == "" {
			continue
		}
		f.outages = append(f.outages, lost)
		var watched time.Duration
		for i := 1; i < n; i++ {
			watched += min(during[i].asked.Sub(during[i-1].asked), maxSampleGap)
		}
		if watched < heldWithin {
			continue
		}
		checked++
		f.t.Logf("for %.0f s the git of %s %s", watched.Seconds(), firm, cause)
		onHold := func(s sample) bool {
			reason := s.firms[firm].GetReason()
			return strings.HasPrefix(reason, "the git sandbox ") || reason == "it waits for The Board"
		}
		if !slices.ContainsFunc(during, onHold) {
			f.t.Errorf("for %s the git of %s %s, and the firm does not wait for it: %v", lost.until.Sub(lost.from), firm, cause, during[n-1].firms[firm])
		}
	}
	return checked
}

// noteSlowCommits records the time that a firm lost to slow commits. Each of its steps that was committed while that fault was
// active counts as an outage of length slowCommit, starting at the step's time.
func (f *fleet) noteSlowCommits(firm string, steps []*api.Step) {
	for _, step := range steps {
		from := step.GetTime().AsTime()
		lost := outage{from, from.Add(slowCommit), map[string]bool{firm: true}}
		if slices.ContainsFunc(f.slowTimes, func(slow outage) bool { return lost.from.After(slow.from) && lost.until.Before(slow.until) }) {
			f.outages = append(f.outages, lost)
		}
	}
}

// checkClock requires that a firm's clock has left out the outages that the test knows of.
func (f *fleet) checkClock(name, story string) {
	ended := f.user.wholeFirm(name)
	from, until := ended.GetStartedAt().AsTime(), ended.GetEndedAt().AsTime()
	lived, lost, counted := until.Sub(from), f.lostTime(name, from, until), time.Duration(ended.GetSeconds()*float64(time.Second))
	f.t.Logf("%s lived %.0f s, of which outages took at least %.0f s, and its clock shows %.0f s", name, lived.Seconds(), lost.Seconds(), counted.Seconds())
	if counted > lived-lost+maxUncountedOutage || counted <= 0 {
		f.t.Errorf("the clock of %s is wrong:\n%s", name, story)
	}
}
