package foreman

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/office"
	"holdco/office/guestcmd"
	"holdco/office/host/gitserver"
	"holdco/office/host/toolserver"
	"holdco/office/internal/officerpc"
)

const (
	// maxComplaint is how much is kept of the end of a harness's standard error.
	maxComplaint = 2000
	// restoreTries is how often a restore may fail before the sandbox does.
	restoreTries = 3
	// describeLimit is how long a guest may take to list its programs.
	describeLimit = 30 * time.Second
)

// worker is the care of one worker's sandbox.
type worker struct {
	servers
	box agent.Sandbox
	// decided holds the ids of the requests whose decisions are in the record.
	decided sync.Map
	// script is nil until the brief has come.
	script  atomic.Pointer[script]
	product product
	pulse   pulse
	reply   replyCalls
	blocked blockedSites
	// cutOff says why a route has failed since the present turn began, if one has.
	cutOff atomic.Pointer[string]
}

func (s servers) attendWorker(box agent.Sandbox) agent.Hooks {
	w := &worker{servers: s, box: box}
	return agent.Hooks{Run: w.run, Serve: w.serve, Roots: playbookIdentity().roots, Ask: w.ask, Meter: watchedMeter{meter{w}, &w.pulse},
		RouteFailed: func(cause string) { w.cutOff.Store(&cause) }}
}

// run gives the worker its turns. One that is cut short by the end of ctx is not ended, so the office
// hands it out again.
func (w *worker) run(ctx context.Context, guest *channel.Client) {
	var brief *officerpc.Brief
	failures := 0
	if !persist(ctx, w.box.Log, "getting the worker ready", func() (err error) {
		if brief, err = w.GetBrief(ctx, w.box.Placement); err != nil {
			return err
		}
		if err = w.restore(ctx, guest, brief.GetCheckpoint()); err != nil && status.Code(err) != codes.Unavailable {
			if failures++; failures == restoreTries {
				w.box.Fail(fmt.Errorf("the worker's files could not be restored: %s", status.Convert(err).Message()))
			}
		}
		return err
	}) {
		return
	}
	if err := pointKubectl(ctx, guest, brief.GetClusterUrl()); err != nil && over(ctx, guest) == nil {
		w.box.Log.Warn("the worker's kubeconfig could not be written", "cause", err)
	}
	saved, machine := brief.GetCheckpoint(), w.describeMachine(ctx, guest)
	w.introduce(brief)
	w.script.Store(newScript(brief))
	clerk := &clerk{worker: w, guest: guest}
	clerk.brief.Store(brief)
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		if err := toolserver.Serve(ctx, guest.Listener(), clerk); err != nil {
			w.box.Log.Debug("the office's tools are no longer served", "error", err)
		}
	})
	driver := &driver{worker: w, guest: guest, clerk: clerk}
	defer driver.stop()
	for {
		var turn *officerpc.Turn
		if !persist(ctx, w.box.Log, "waiting for a turn", func() (err error) {
			turn, err = w.NextTurn(ctx, w.box.Placement)
			return err
		}) {
			return
		}
		brief = turn.GetBrief()
		brief.System += machine
		clerk.brief.Store(brief)
		w.blocked.take() // The turn's prompt says where those requests stand by now.
		w.recordDecisions(turn.GetDecided())
		end := &officerpc.TurnEnd{Sandbox: w.box.Placement, Number: turn.GetNumber()}
		w.cutOff.Store(nil)
		var err error
		if end.Failure, err = driver.play(ctx, brief, turn); err != nil {
			return
		}
		if cause := w.cutOff.Load(); cause != nil {
			end.CutOff = text(*cause)
		}
		end.SelfInflicted = driver.selfInflicted
		if end.Checkpoint, end.Unsaved, err = w.save(ctx, guest, saved); err != nil {
			return
		}
		saved = cmp.Or(end.GetCheckpoint(), saved)
		end.NoRequests = w.pulse.waiting.Load() == 0
		persist(ctx, w.box.Log, "ending a turn", func() error {
			_, err := w.EndTurn(ctx, end)
			return err
		})
	}
}

// describeMachine returns the end of the worker's system prompt, which is empty if the guest can't say what it has.
func (w *worker) describeMachine(ctx context.Context, guest *channel.Client) string {
	ctx, cancel := context.WithTimeout(ctx, describeLimit)
	defer cancel()
	var output tail
	command := channel.Command{Args: []string{channel.GuestBinary, guestcmd.Installed, w.box.Profile.GetImage()}, Helper: true, Stdout: &output}
	if exit, err := guest.Run(ctx, command); err != nil || exit != 0 {
		w.box.Log.Debug("the sandbox did not list its programs", "status", exit, "error", err)
		return ""
	}
	return describeInstalled(string(output))
}

// over returns an error once the session has ended, after which no failure is the worker's.
func over(ctx context.Context, guest *channel.Client) error {
	select {
	case <-guest.Done():
		return channel.ErrLost
	default:
		return ctx.Err()
	}
}

// gitEnv sets git up through the environment, which keeps the password off the worker's disk.
func (w *worker) gitEnv(brief *officerpc.Brief) []string {
	firm, id := officerpc.SplitName(w.box.Placement.GetName())
	firm = cmp.Or(brief.GetOrigin().GetInnerName(), firm)
	origin, address := "http://"+office.GitHost(firm), id+"@"+firm+".internal"
	return []string{
		"GIT_URL=" + origin + gitserver.Path, "GIT_TERMINAL_PROMPT=0", "GIT_USER=" + id, "GIT_PASSWORD=" + brief.GetGitPassword(),
		"GIT_AUTHOR_NAME=" + brief.GetName(), "GIT_AUTHOR_EMAIL=" + address,
		"GIT_COMMITTER_NAME=" + brief.GetName(), "GIT_COMMITTER_EMAIL=" + address,
		"GIT_CONFIG_COUNT=2",
		"GIT_CONFIG_KEY_0=credential." + origin + ".helper",
		`GIT_CONFIG_VALUE_0=!f() { echo "username=$GIT_USER"; echo "password=$GIT_PASSWORD"; }; f`,
		"GIT_CONFIG_KEY_1=init.defaultBranch", "GIT_CONFIG_VALUE_1=main",
	}
}

// tail keeps the end of what it is given.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p[max(0, len(p)-maxComplaint):]...)
	*t = (*t)[max(0, len(*t)-maxComplaint):]
	return len(p), nil
}
