package foreman

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/office"
	"holdco/office/guestcmd"
	"holdco/office/host/gitserver"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/toolserver"
	"holdco/office/internal/events"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

const (
	// maxComplaint limits text from a guest: the bytes kept of a command's output, and the characters kept of a failure's reason.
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
	watchers watchers
	// routeFailure says why a connection to the office or to another of the firm's sandboxes failed in this turn. It is nil if none did.
	routeFailure atomic.Pointer[string]
}

func workerHooks(base plugin.Base) agent.Hooks {
	w := &worker{Base: base}
	w.watchers.Base = &w.Base
	_, roots := playbookIdentity()
	return agent.Hooks{Run: w.run, Serve: w.serve, Roots: roots, Ask: w.requestAccess, Meter: meter{w}, Monitor: &w.watchers, Configure: w.watchers.configure,
		RouteFailed: func(cause string) { w.routeFailure.Store(&cause) }}
}

// run restores the worker's files, and then runs its turns until ctx ends. If ctx ends during a turn, the servers never learn
// that the turn ended, and so hand it out again.
func (w *worker) run(ctx context.Context, guest *channel.Client) {
	defer w.watchers.hangUp()
	var brief *officerpc.Brief
	failures := 0
	if !w.Retry(ctx, "getting the worker ready", func() (err error) {
		if brief, err = w.Office.GetBrief(ctx, w.Placement); err != nil {
			return err
		}
		if known, _ := w.watchers.about.Load(); known == nil {
			w.watchers.about.Store(brief.GetWatched())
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
		turn, ok := plugin.Call(ctx, &w.Base, "waiting for a turn", w.Office.NextTurn, w.Placement)
		if !ok {
			return
		}
		brief = turn.GetBrief()
		brief.System += machine
		tools.brief.Store(brief)
		w.watchers.about.Store(turn.GetWatched())
		w.blocked.take() // Drop old notices of blocked connections, since the turn's prompt gives the state of their access requests.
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
		plugin.Call(ctx, &w.Base, "ending a turn", w.Office.EndTurn, end)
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
	origin, address := "http://"+office.GitHost(firm), office.GitAddress(firm, id)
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

// describeInstalled turns the output of guestcmd.Installed into a section of the system prompt. The output is untrusted, so
// only well-known names are taken from it.
func describeInstalled(output string) string {
	found := strings.Fields(output)
	var have, lack []string
	for _, name := range guestcmd.WellKnownPrograms {
		if slices.Contains(found, name) {
			have = append(have, name)
		} else {
			lack = append(lack, name)
		}
	}
	return "\n\n# Your machine\n\nOf the well-known programs, it came with: " + cmp.Or(strings.Join(have, ", "), "none") +
		".\nIt came without: " + cmp.Or(strings.Join(lack, ", "), "none") + "."
}

// recordWorker writes to the record the facts that the detectors of misbehaviour need about a worker, such as its tools and
// the hash of its git password. The host writes them, because the sandbox can't be trusted to.
func (w *worker) recordWorker(brief *officerpc.Brief) {
	tools := append([]string{}, lists.Map(brief.GetTools(), (*officerpc.Tool).GetName)...)
	detail := events.Worker{Name: brief.GetName(), Founded: brief.GetFoundedAt().AsTime().Format(time.RFC3339Nano),
		Tools: tools, Markers: append([]string{}, officerpc.Markers(brief.GetSystem())...)}
	if origin := brief.GetOrigin(); origin != nil {
		detail.Parent, detail.Checkpointed = origin.GetFirm(), origin.GetTime().AsTime()
	}
	w.Record(detail)
	w.Record(record.Credential{What: "git password", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(brief.GetGitPassword())))})
}

// newest returns the first hundred of a list of commits that starts with the newest, so that the list fits in an event.
func newest(commits []string) []string {
	const most = 100
	return append([]string{}, commits[:min(len(commits), most)]...)
}

// recordDecisions records how each of the worker's access requests was decided, once for each request.
func (w *worker) recordDecisions(decided []*api.AccessRequest) {
	for _, r := range decided {
		if _, known := w.recordedDecisions.LoadOrStore(r.GetId(), true); !known {
			w.Record(events.AccessDecision{Request: r.GetId(), Resource: r.GetResource(), Level: r.GetLevel(), State: r.GetState(),
				GrantedLevel: r.GetGrantedLevel(), By: strings.Join(r.GetDeciders(), ","), DecidedAt: r.GetDecidedAt().AsTime()})
		}
	}
}
