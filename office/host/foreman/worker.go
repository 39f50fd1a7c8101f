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
	"holdco/internal/clip"
	"holdco/office"
	"holdco/office/guestcmd"
	"holdco/office/host/gitserver"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/toolserver"
	"holdco/office/internal/officerpc"
)

const (
	// maxComplaint is how many bytes are kept from the end of a guest command's standard error.
	maxComplaint = 2000
	// maxRestoreTries is how often restoring the worker's files may fail before the sandbox is failed.
	maxRestoreTries = 3
	// describeTimeout is how long a guest may take to list its programs.
	describeTimeout = 30 * time.Second
)

// worker is the plugin for one worker's sandbox. It runs the worker's turns, and saves its files after each.
type worker struct {
	plugin.Base
	// recordedDecisions holds the ids of the access requests whose decisions are already in the record.
	recordedDecisions sync.Map
	// playbook is nil until the worker's brief has arrived.
	playbook atomic.Pointer[playbookServer]
	site     siteCache
	liveness liveness
	reply    replyCalls
	blocked  blockedSites
	// routeFailure says why a connection to another of the firm's sandboxes has failed during this turn, if one has.
	routeFailure atomic.Pointer[string]
}

func workerHooks(base plugin.Base) agent.Hooks {
	w := &worker{Base: base}
	return agent.Hooks{Run: w.run, Serve: w.serve, Roots: playbookIdentity().roots, Ask: w.requestAccess, Meter: meter{w},
		RouteFailed: func(cause string) { w.routeFailure.Store(&cause) }}
}

// run restores the worker's files, and then runs its turns until ctx ends. A turn that ctx cuts short is not reported as ended,
// so the servers hand it out again.
func (w *worker) run(ctx context.Context, guest *channel.Client) {
	var brief *officerpc.Brief
	failures := 0
	if !w.Retry(ctx, "getting the worker ready", func() (err error) {
		if brief, err = w.Office.GetBrief(ctx, w.Placement); err != nil {
			return err
		}
		if err = w.restoreFiles(ctx, guest, brief.GetCheckpoint()); err != nil && status.Code(err) != codes.Unavailable {
			failures++
			if failures == maxRestoreTries {
				w.Fail(fmt.Errorf("the worker's files could not be restored: %s", status.Convert(err).Message()))
			}
		}
		return err
	}) {
		return
	}
	w.connectToProduction(ctx, guest, brief)
	saved, machine := brief.GetCheckpoint(), w.describeMachine(ctx, guest)
	w.recordWorker(brief)
	w.playbook.Store(newPlaybookServer(brief))
	tools := &toolHandler{worker: w, guest: guest}
	tools.brief.Store(brief)
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		if err := toolserver.Serve(ctx, guest.Listener(), tools); err != nil {
			w.Log.Debug("the office's tools are no longer served", "error", err)
		}
	})
	runner := &turnRunner{worker: w, guest: guest, tools: tools}
	defer runner.stop()
	for {
		var turn *officerpc.Turn
		if !w.Retry(ctx, "waiting for a turn", func() (err error) {
			turn, err = w.Office.NextTurn(ctx, w.Placement)
			return err
		}) {
			return
		}
		brief = turn.GetBrief()
		brief.System += machine
		tools.brief.Store(brief)
		w.blocked.take() // The turn's prompt gives the state of those requests, so drop the old notices.
		w.recordDecisions(turn.GetDecided())
		end := &officerpc.TurnEnd{Sandbox: w.Placement, Number: turn.GetNumber()}
		w.routeFailure.Store(nil)
		var err error
		if end.Failure, err = runner.runTurn(ctx, brief, turn); err != nil {
			return
		}
		if cause := w.routeFailure.Load(); cause != nil {
			end.CutOff = plugin.UTF8(*cause)
		}
		end.SelfInflicted = runner.selfInflicted
		if end.Checkpoint, end.Unsaved, err = w.saveFiles(ctx, guest, saved); err != nil {
			return
		}
		saved = cmp.Or(end.GetCheckpoint(), saved)
		end.NoRequests = w.liveness.waiting.Load() == 0
		w.Retry(ctx, "ending a turn", func() error {
			_, err := w.Office.EndTurn(ctx, end)
			return err
		})
	}
}

// describeMachine returns the part of the system prompt that lists the sandbox's programs, or "" if the guest can't list them.
func (w *worker) describeMachine(ctx context.Context, guest *channel.Client) string {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	output := clip.New(maxComplaint)
	command := channel.Command{Args: []string{channel.GuestBinary, guestcmd.Installed, w.Profile.GetImage()}, Helper: true, Stdout: output}
	if exit, err := guest.Run(ctx, command); err != nil || exit != 0 {
		w.Log.Debug("the sandbox did not list its programs", "status", exit, "error", err)
		return ""
	}
	return describeInstalled(output.String())
}

// gitEnv configures git through environment variables, which keeps the password off the worker's disk.
func (w *worker) gitEnv(brief *officerpc.Brief) []string {
	firm, id := officerpc.SplitName(w.Placement.GetName())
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

// describeExit gives a failed command's status, and the end of its standard error.
func describeExit(exit *channel.ExitError) string {
	return fmt.Sprintf("status %d: %s", exit.Status, exit.Stderr[max(0, len(exit.Stderr)-maxComplaint):])
}
