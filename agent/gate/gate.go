// Package gate enforces one sandbox's exec rules, file rules and capabilities. It runs on the host, in the agent. It
// decides from what the guest's init reports, so it is a guardrail and never a security boundary.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/pattern"
	"holdco/internal/termtext"
	"holdco/policy"
	"holdco/record"
)

// Limits on the rate at which a sandbox may ask to start programs. A faster sandbox waits, which bounds its use of the host's CPU.
const (
	bytesPerSecond = 4 << 20
	burstBytes     = 16 << 20
	// minRequestCost is the least number of bytes that a request to start a program is charged.
	minRequestCost = 1 << 10
)

// Gate decides and records the program starts of one sandbox.
type Gate struct {
	policy        atomic.Pointer[policy.Policy]
	started       atomic.Int64
	limiter       *rate.Limiter
	recordLimiter *rate.Limiter
	record        func(record.Detail)
	now           func() time.Time
}

// New returns a gate that denies everything until Update is called. now is the clock by which rules expire.
func New(now func() time.Time, record func(record.Detail)) *Gate {
	return &Gate{limiter: rate.NewLimiter(bytesPerSecond, burstBytes), recordLimiter: rate.NewLimiter(recordBytesPerSecond, recordBurst),
		record: record, now: now}
}

// Update puts a policy in force for every later program start. A nil policy denies them all.
func (g *Gate) Update(p *policy.Policy) { g.policy.Store(p) }

// Started returns how many program starts this gate has allowed.
func (g *Gate) Started() int64 { return g.started.Load() }

// Attach sends the guest its file rules and capabilities, and opens its exec gate. Call it on each new channel, after Setup and before
// any command. Only the first call's file rules and capabilities take effect. It skips what sandbox.Unenforced says the driver can't
// enforce.
func (g *Gate) Attach(ctx context.Context, guest *channel.Client, sandbox *api.Sandbox) error {
	p := g.policy.Load()
	if p == nil {
		return errors.New("it has no valid policy")
	}
	enforced := func(what string) bool { return !slices.Contains(sandbox.GetUnenforced(), what) }
	var how channel.Confinement
	if enforced("fs") {
		how.Paths = paths(p, g.now())
	}
	if enforced("capabilities") {
		how.Capabilities = policy.Capabilities(sandbox.GetProfile())
	}
	if err := guest.Confine(ctx, how); err != nil {
		return err
	}
	err := guest.Gate(ctx, func(s channel.Start) string { return g.decide(s, guest.Done()) })
	if errors.Is(err, channel.ErrNoGate) && (!enforced("exec") || !p.HasExecRules(g.now())) {
		return nil
	}
	return err
}

func paths(p *policy.Policy, now time.Time) []channel.PathAccess {
	var all []channel.PathAccess
	for _, path := range p.FSPaths(now) {
		access := channel.Unchanged
		if p.FS(path, false, now).Action != policy.Allow {
			access = channel.Hidden
		} else if p.FS(path, true, now).Action != policy.Allow {
			access = channel.ReadOnly
		}
		all = append(all, channel.PathAccess{Path: path, Access: access})
	}
	return all
}

func (g *Gate) decide(s channel.Start, lost <-chan struct{}) (denial string) {
	var delay time.Duration
	for size := requestCost(s); size > 0; size -= burstBytes {
		delay = g.limiter.ReserveN(time.Now(), min(size, burstBytes)).Delay()
	}
	select {
	case <-time.After(max(delay, g.recordDelay(s))):
	case <-lost:
		return "the sandbox's channel is lost"
	}
	d, by := judge(g.policy.Load(), s, g.now())
	g.recordStart(s, d, by)
	if d.Action == policy.Allow {
		g.started.Add(1)
		return ""
	}
	return termtext.Line(fmt.Sprintf("denied by policy: %s (rule: %s)", d.Reason, d.Rule))
}

// requestCost is a start's charge against the rate limit: about how many bytes the rules must match. Arguments count once per path.
func requestCost(s channel.Start) int {
	size := minRequestCost
	for _, p := range s.Programs {
		for _, arg := range p.Args {
			size += (len(arg) + 1) * len(p.Paths)
		}
		for _, path := range p.Paths {
			size += len(path)
		}
	}
	return size
}

// judge allows a program start only if the policy allows every path of every program involved, such as a script and its
// interpreter. Otherwise a link with an allowed name could run anything. by is the path that decided the result.
func judge(p *policy.Policy, s channel.Start, now time.Time) (d policy.Decision, by string) {
	var work pattern.Work
	for _, program := range s.Programs {
		for _, path := range program.Paths {
			switch next := p.ExecWithin(&work, path, program.Args, now); {
			case next.Action != policy.Allow:
				return next, path
			case d.Rule == "" && (d.Action == "" || next.Rule != ""):
				d, by = next, path
			}
		}
	}
	return d, by
}

const (
	// Every start is recorded, so a sandbox whose events exceed this rate waits before its next start. The limits allow
	// about 200,000 ordinary starts at once, and then 1,000 a second.
	recordBytesPerSecond = 512 << 10
	recordBurst          = 96 << 20
	recordOverhead       = 384 // bytes that an event takes besides its paths and arguments
	maxRecordedPath      = 1024
	maxRecordedArgs      = 4096 // bytes, counting 8 extra for each argument
)

// recordDelay charges a start's event to the rate limit, and returns how long the start must wait.
func (g *Gate) recordDelay(s channel.Start) time.Duration {
	first := s.Programs[0]
	size := recordOverhead + min(len(first.Paths[0]), maxRecordedPath)
	args, _ := clipArgs(first.Args)
	for _, arg := range args {
		size += len(arg)
	}
	return g.recordLimiter.ReserveN(time.Now(), size).Delay()
}

func (g *Gate) recordStart(s channel.Start, d policy.Decision, by string) {
	first := s.Programs[0]
	args, whole := clipArgs(first.Args)
	detail := record.Exec{
		Decision: record.Decision{Action: d.Action, Rule: d.Rule, Layer: d.Layer, Reason: d.Reason}, ReportedBy: "guest",
		Program: clip(first.Paths[0], maxRecordedPath), Args: args, ArgsCut: !whole, User: userName(s.User),
	}
	if file := first.Paths[len(first.Paths)-1]; file != first.Paths[0] {
		detail.File = clip(file, maxRecordedPath)
	}
	if by != first.Paths[0] {
		detail.Matched = clip(by, maxRecordedPath)
	}
	g.record(detail)
}

func userName(id uint32) string {
	switch id {
	case 0:
		return "root"
	case channel.NormalUser:
		return "worker"
	}
	return strconv.FormatUint(uint64(id), 10)
}

func clipArgs(args []string) (kept []string, whole bool) {
	const each = 8
	kept, left := []string{}, maxRecordedArgs
	for _, arg := range args {
		kept = append(kept, clip(arg, max(left, 0)))
		if len(arg) > left {
			return kept, false
		}
		left -= len(arg) + each
	}
	return kept, true
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "?") + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
