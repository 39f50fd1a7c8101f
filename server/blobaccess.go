package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/token"
)

// This file limits which blobs an agent, or a token for one firm, may use. Knowing a blob's digest is not enough to read the blob, or
// even to name it in a request. If it were, the caller could get any blob stored in its firm's rows, and then read it as the firm's.

const (
	// A caller may use a blob that it uploaded recently. The upload is remembered as a request id, which the FSM keeps for 15 minutes.
	// The id includes the upload's time, rounded down to uploadPeriod, so that uploading the same bytes again starts a new 15 minutes. A
	// lookup tries the ids of the last uploadPeriods periods.
	uploadPeriod  = 5 * time.Minute
	uploadPeriods = 4
)

// hasLimitedBlobAccess reports whether the caller may use only its own blobs.
func (c call) hasLimitedBlobAccess() bool { return c.firm != "" || c.peer.Role == pki.Agent }

func (c call) uploadID(blob *api.Blob, at time.Time) string {
	return token.ID(fmt.Appendln(nil, "upload", c.origin(), c.tokenID, blob.GetDigest(), at.Truncate(uploadPeriod).Unix()))
}

// rememberUpload records that the caller has uploaded a blob. It commits this through Raft, so that the next leader knows too.
func (s *Server) rememberUpload(ctx context.Context, blob *api.Blob) error {
	c := callOf(ctx)
	if !c.hasLimitedBlobAccess() {
		return nil
	}
	tx := s.state.Begin(s.Now())
	if err := s.apply(ctx, tx, c.uploadID(blob, tx.Now), &emptypb.Empty{}); !errors.Is(err, fsm.ErrRepeated) {
		return err
	}
	return nil
}

func (c call) uploaded(view *fsm.View, blob *api.Blob, now time.Time) bool {
	for ago := range uploadPeriods {
		if _, found := view.Reply(c.uploadID(blob, now.Add(-time.Duration(ago)*uploadPeriod))); found {
			return true
		}
	}
	return false
}

// checkBlobAccess refuses a blob that the caller may not use. The error does not reveal whether the blob exists.
func (s *Server) checkBlobAccess(ctx context.Context, blob *api.Blob) error {
	c, view := callOf(ctx), s.state.View()
	if !c.hasLimitedBlobAccess() || c.uploaded(view, blob, s.Now()) {
		return nil
	}
	firms := []string{c.firm}
	if c.peer.Role == pki.Agent {
		images := fsm.List[*api.Image](view, "")
		firms = nil
		for _, sandbox := range sandboxesOn(view, c.peer.Name) {
			images = append(images, sandbox.GetImage())
			if firm := sandbox.GetInfo().GetFirm(); firm != "" && !slices.Contains(firms, firm) {
				firms = append(firms, firm)
			}
		}
		if slices.ContainsFunc(images, func(image *api.Image) bool { return imageHas(image, blob) }) {
			return nil
		}
	}
	for _, firm := range firms {
		if has, err := s.extension.FirmHasBlob(ctx, view, firm, blob); has || err != nil {
			return err
		}
	}
	return status.Errorf(codes.NotFound, "the blob %.80q belongs to no firm of this caller's, and was not uploaded by it in the last 15 minutes; upload it", blob.GetDigest())
}

func imageHas(image *api.Image, blob *api.Blob) bool {
	return slices.ContainsFunc([]*api.Blob{image.GetRoot(), image.GetKernel(), image.GetModules()}, func(part *api.Blob) bool {
		return part != nil && part.GetDigest() == blob.GetDigest()
	})
}

// mayBeOldUpload reports whether a blob may have just been uploaded to a leader that ran the first release (perhaps this server,
// before its upgrade). That release does not record who uploads a blob, so checkBlobAccess would wrongly refuse the uploader.
func (s *Server) mayBeOldUpload(blob *api.Blob) bool {
	stored, here := s.blobs.Dir.Stored(blob.GetDigest())
	return Level(s.state.View()) == 0 || here && stored.Before(s.started) && time.Since(stored) < uploadPeriod
}
