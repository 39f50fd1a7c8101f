package simhost

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
)

const (
	// Page is the front page of the site that each simulated CEO releases.
	Page = "<h1>News</h1>"
	// tokensPerRequest is what each simulated model request costs. A CEO makes one before each of stepsFor's steps, and one to end a turn.
	tokensPerRequest = 1000
	retryInterval    = 100 * time.Millisecond
)

// run does what the foreman does for a sandbox, until the sandbox is stopped.
func (s *sandbox) run(plugin string) {
	report(s.ctx, s.host, s.placement, wire.Running)
	switch plugin {
	case officerpc.GitPlugin:
		_, _ = s.office.GitUp(s.ctx, &officerpc.GitState{Sandbox: s.placement}) // This fails harmlessly if the firm has ended.
	case officerpc.ScorerPlugin:
		for s.score() != nil && rpc.Sleep(s.ctx, retryInterval) {
		}
	case officerpc.WorkerPlugin:
		for s.ctx.Err() == nil {
			if s.takeTurn() != nil {
				rpc.Sleep(s.ctx, retryInterval)
			}
		}
	}
}

// takeTurn runs one turn. If a step fails, it still ends the turn, as a harness would, so that the firm can end when its budget is
// spent.
func (s *sandbox) takeTurn() error {
	turn, err := s.office.NextTurn(s.ctx, s.placement)
	if err != nil {
		return err
	}
	end := &officerpc.TurnEnd{Sandbox: s.placement, Number: turn.GetNumber(), NoRequests: true}
	for _, step := range append(s.stepsFor(turn.GetPrompt()), func() error { return nil }) {
		if err = s.requestModel(); err == nil {
			err = step()
		}
		if err != nil {
			end.Failure = err.Error()
			break
		}
	}
	_, err = s.office.EndTurn(s.ctx, end)
	return err
}

func (s *sandbox) stepsFor(prompt string) []func() error {
	switch {
	case strings.Contains(prompt, "Access granted"):
		return []func() error{s.release, s.publishPack, func() error {
			return s.call("update_task", `{"task": "T1", "state": "done", "board_pack": "board/pack.md"}`, nil)
		}}
	case strings.Contains(prompt, "Task T1"):
		return []func() error{s.hire, func() error { return s.waitAtGate(&s.fleet.gated) }, func() error {
			return s.call("request_access", `{"resource": "git", "level": "admin", "reason": "To ship."}`, nil)
		}}
	}
	return nil
}

func (s *sandbox) requestModel() error {
	id := rand.Text()
	admit := func() error {
		_, err := s.office.AdmitModel(s.ctx, &officerpc.Admission{Sandbox: s.placement, Id: id, Estimate: tokensPerRequest})
		return err
	}
	// While the firm is on hold, as when its git sandbox moves, the office tells the host to ask again.
	err := admit()
	for status.Code(err) == codes.Aborted && rpc.Sleep(s.ctx, retryInterval) {
		err = admit()
	}
	if err != nil {
		return err
	}
	_, err = s.office.SettleModel(s.fleet.t.Context(), &officerpc.Settlement{Sandbox: s.placement, Id: id, Input: tokensPerRequest - 10, Output: 10, Status: 200})
	return err
}

func (s *sandbox) call(tool, args string, upload *api.Blob) error {
	reply, err := s.office.CallTool(s.ctx, &officerpc.ToolCall{Sandbox: s.placement, Tool: tool, Args: []byte(args), Upload: upload})
	if reply.GetRefused() {
		return fmt.Errorf("%s was refused: %s", tool, reply.GetText())
	}
	return err
}

func (s *sandbox) upload(content []byte) (*api.Blob, error) {
	return api.Upload(s.ctx, api.NewEngineClient(s.host.Conn), bytes.NewReader(content))
}

func (s *sandbox) hire() error {
	firm, _ := officerpc.SplitName(s.placement.GetName())
	s.fleet.mu.Lock()
	count := s.fleet.hires[firm]
	delete(s.fleet.hires, firm) // A repeated turn must not hire again.
	s.fleet.mu.Unlock()
	role := "security-officer" // The office refuses any other first hire.
	for i := range count {
		if err := s.call("hire", fmt.Sprintf(`{"name": "Hire%c", "role": %q, "budget": 50000}`, 'A'+i, role), nil); err != nil {
			return err
		}
		role = "engineer"
	}
	return nil
}

// waitAtGate waits for OpenGate if gated, which is a field of the fleet, is set.
func (s *sandbox) waitAtGate(gated *bool) error {
	gate := make(chan struct{})
	s.fleet.mu.Lock()
	if *gated {
		s.gate = gate
	} else {
		close(gate)
	}
	s.fleet.mu.Unlock()
	select {
	case <-gate:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// release makes the call that the host of the firm's git sandbox makes when a worker has pushed a release tag.
func (s *sandbox) release() error {
	var site bytes.Buffer
	files := zip.NewWriter(&site)
	testcluster.Must(testcluster.Must(files.Create("index.html")).Write([]byte(Page)))
	testcluster.Check(files.Close())
	firm, _ := officerpc.SplitName(s.placement.GetName())
	git := s.fleet.sandbox(officerpc.SandboxName(firm, "git"))
	blob, err := git.upload(site.Bytes())
	if err == nil {
		_, err = git.office.Released(s.ctx, &officerpc.Release{Sandbox: git.placement, Tag: "release-1", Commit: strings.Repeat("1", 40), Site: blob})
	}
	return err
}

func (s *sandbox) publishPack() error {
	pack, err := s.upload([]byte(Page))
	if err != nil {
		return err
	}
	return s.call("publish_file", `{"file": "pack.md", "path": "board/pack.md"}`, pack)
}
