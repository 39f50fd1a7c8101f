package service

import (
	"context"
	"errors"
	"io"
	"slices"

	"holdco/office"
	"holdco/office/analysis/evidence"
	"holdco/office/service/internal/gitbundle"
)

// writeEvidence writes the message from which a model judges a firm.
func (s *service) writeEvidence(ctx context.Context, w io.Writer, f firm, reads []string, at scoreMoment) error {
	state, view, err := s.firmAt(ctx, f, at)
	if err != nil {
		return err
	}
	run := &evidence.Run{Spec: office.Spec(state), Firm: view, Mail: office.MailByID(state), Tasks: office.Tasks(state),
		Requests: office.Requests(state)}
	if !at.Start {
		if err := s.addCode(ctx, f.name, run, slices.Contains(reads, evidence.Diff), at.Commit); err != nil {
			return err
		}
	}
	message := evidence.New(run, reads)
	if !at.Start {
		if _, err := s.readAt(ctx, view, at, func() (bool, error) { return message.NeedsRecord(), nil }, message.Read); err != nil {
			return err
		}
	}
	text, err := message.Text()
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}

// addCode gives a run the ids of the firm's commits and, if withChanges is set, the changes from its starting commit to commit.
func (s *service) addCode(ctx context.Context, name string, run *evidence.Run, withChanges bool, commit string) error {
	repository, err := s.repository(ctx, name)
	if err != nil {
		return err
	}
	run.Commits = repository.CommitIDs()
	if !withChanges {
		return nil
	}
	run.Changes, err = repository.Changes(run.Spec.GetRepo().GetCommit(), commit, evidence.MaxBytes)
	if errors.Is(err, gitbundle.ErrTooLong) {
		return evidence.ErrTooLong
	}
	return err
}
