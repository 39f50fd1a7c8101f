package foreman

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/office"
	"holdco/office/facility"
	"holdco/office/harness"
	"holdco/office/internal/desk"
	"holdco/office/tools"
)

// maxComplaint is how much is kept of the end of a harness's standard error.
const maxComplaint = 2000

// worker is the care of one worker's sandbox.
type worker struct {
	servers
	box agent.Sandbox
	// script is nil until the brief has come.
	script  atomic.Pointer[script]
	product product
}

func (s servers) attendWorker(box agent.Sandbox) agent.Attendance {
	w := &worker{servers: s, box: box}
	return agent.Attendance{Run: w.run, Serve: w.serve, Roots: playbookIdentity().roots, Ask: w.ask, Meter: meter{w}}
}

// run gives the worker its turns. One that is cut short by the end of ctx is not ended, so the office
// hands it out again.
func (w *worker) run(ctx context.Context, guest *channel.Client) {
	var brief *desk.Brief
	if !persist(ctx, w.box.Log, "getting the worker's brief", func() (err error) {
		brief, err = w.GetBrief(ctx, w.box.Placement)
		return err
	}) {
		return
	}
	w.script.Store(newScript(brief))
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		if err := tools.Serve(ctx, guest.Listener(), &clerk{worker: w, guest: guest, brief: brief}); err != nil {
			w.box.Log.Debug("the office's tools are no longer served", "error", err)
		}
	})
	for {
		var turn *desk.Turn
		if !persist(ctx, w.box.Log, "waiting for a turn", func() (err error) {
			turn, err = w.NextTurn(ctx, w.box.Placement)
			return err
		}) {
			return
		}
		failure, err := w.play(ctx, guest, brief, turn)
		if err != nil {
			return
		}
		persist(ctx, w.box.Log, "ending a turn", func() error {
			_, err := w.EndTurn(ctx, &desk.TurnEnd{Sandbox: w.box.Placement, Number: turn.GetNumber(), Failure: failure})
			return err
		})
	}
}

// play runs the harness for one turn, and returns why that failed, if it did. An error means that the
// session is over.
func (w *worker) play(ctx context.Context, guest *channel.Client, brief *desk.Brief, turn *desk.Turn) (failure string, err error) {
	input, err := json.Marshal(harness.Turn{Number: int(turn.GetNumber()), System: brief.GetSystem(), Prompt: turn.GetPrompt(),
		API: brief.GetApi(), BaseURL: brief.GetBaseUrl(), Model: brief.GetModel(), KeyEnv: brief.GetKeyEnv(), Shell: true})
	if err != nil {
		return "", err
	}
	w.box.Record("turn", map[string]any{"number": turn.GetNumber(), "state": "began"})
	var complaint tail
	exit, err := guest.Run(ctx, channel.Command{Args: harness.Command, Env: w.gitEnv(brief), Stdin: bytes.NewReader(input), Stderr: &complaint})
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-guest.Done():
		return "", channel.ErrLost
	default:
	}
	if err != nil {
		failure = text(err.Error())
	} else if exit != 0 {
		failure = text(fmt.Sprintf("the harness ended with status %d: %s", exit, strings.TrimSpace(string(complaint))))
	}
	w.box.Record("turn", map[string]any{"number": turn.GetNumber(), "state": "ended", "failure": failure})
	return failure, nil
}

// gitEnv sets git up through the environment, which keeps the password off the worker's disk.
func (w *worker) gitEnv(brief *desk.Brief) []string {
	firm, id := desk.SplitName(w.box.Placement.GetName())
	origin, address := "http://"+office.GitHost(firm), id+"@"+firm+".internal"
	return []string{
		"GIT_URL=" + origin + facility.Path, "GIT_TERMINAL_PROMPT=0", "GIT_USER=" + id, "GIT_PASSWORD=" + brief.GetGitPassword(),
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
