package service

import (
	"bytes"
	"context"
	"io"

	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/export"
)

// This file builds what a scorer is given. It runs on the leader, and checks no caller's rights.

// scoreMoment is the moment of a firm that a scorer is asked about.
type scoreMoment struct {
	// Start means the moment before the firm's first turn.
	Start bool
	// BeforeFork means the checkpoint that the firm was forked from.
	BeforeFork bool
	// Commit is the id of the commit that the scorer is given, or "" if there is none.
	Commit string
}

// writeScoreInput writes what a check is given: for a program a tar archive of the firm's export, and for a model the text of one
// message. After an error, what it has written must be discarded.
func (s *service) writeScoreInput(ctx context.Context, w io.Writer, firmName string, check *api.CheckSpec, at scoreMoment) error {
	f, err := s.openFirm(ctx, s.newView(), firmName)
	if err != nil {
		return err
	}
	if check.GetScorer().GetRun() == nil {
		return s.writeEvidence(ctx, w, f, check.GetReads(), at)
	}
	return s.writeExport(ctx, w, f, check.GetScorer(), at)
}

func (s *service) writeExport(ctx context.Context, w io.Writer, f firm, program *api.Scorer, at scoreMoment) error {
	state, view, err := s.firmAt(ctx, f, at)
	if err != nil {
		return err
	}
	source := &export.Source{Time: s.engine.Now(), Firm: view, Manifest: f.manifest(), Tasks: office.Tasks(state), Requests: office.Requests(state),
		Checkpoints: office.Checkpoints(state), Scores: office.Scores(state), Steps: office.Steps(state, 0), Mail: office.Mail(state), Drive: office.Drive(state),
		Bundle: office.Bundle(state), CopyBlob: s.copyBlob, Settled: at.Start || at.BeforeFork || office.Ended(f), Pulls: office.PullRequests(state)}
	source.ReadPull = func(ctx context.Context, pull *api.PullRequest) (*api.PullRequest, error) {
		return s.withDiff(ctx, state, pull)
	}
	source.ReadEvents = func(ctx context.Context, read func(*api.Event) error) ([]string, error) {
		if at.Start {
			return nil, nil
		}
		// A program that only looks at the site or the code must still be scored after a host was lost.
		return s.readAt(ctx, view, at, func() (bool, error) { return s.namesExport(ctx, program) }, read)
	}
	return export.WriteTar(ctx, source, w)
}

// firmAt returns a firm's rows at a moment, and the firm as users would have seen it.
func (s *service) firmAt(ctx context.Context, f firm, at scoreMoment) (office.State, *api.Firm, error) {
	current, err := s.findFirm(ctx, s.newView(), f.name)
	if err != nil {
		return nil, nil, err
	}
	view := s.showFirm(current)
	if past, founding := f.past(); at.BeforeFork && founding != nil {
		parent := office.View(past)
		parent.Id, parent.EndedAt = view.GetForkedFrom().GetFirmId(), view.GetForkedFrom().GetTime()
		return past, parent, nil
	}
	if !at.Start {
		return f, view, nil
	}
	state, err := office.AtStart(f)
	if err != nil {
		return nil, nil, statusOf(err)
	}
	start := office.View(state)
	start.Id, start.SiteUrl, start.Sweep = view.GetId(), view.GetSiteUrl(), view.GetSweep()
	return state, start, nil
}

// readAt is readForScorer for a firm that firmAt has returned.
func (s *service) readAt(ctx context.Context, f *api.Firm, at scoreMoment, needsAll func() (bool, error), read func(*api.Event) error) ([]string, error) {
	if at.BeforeFork {
		return s.readParentForScorer(ctx, f, needsAll, read)
	}
	return s.readForScorer(ctx, f, needsAll, read)
}

func (s *service) copyBlob(ctx context.Context, w io.Writer, blob *api.Blob) error {
	file, err := s.engine.OpenBlob(ctx, blob)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

// namesExport reports whether any of a program's files has the name of the variable $EXPORT in it.
func (s *service) namesExport(ctx context.Context, program *api.Scorer) (bool, error) {
	for _, file := range append([]*api.Reference{program.GetRun()}, program.GetFiles()...) {
		var content bytes.Buffer
		if err := s.copyBlob(ctx, &content, file.GetBlob()); err != nil {
			return false, err
		}
		if bytes.Contains(content.Bytes(), []byte("EXPORT")) {
			return true, nil
		}
	}
	return false, nil
}
