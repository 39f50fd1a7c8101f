package server

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// Dependents is an optional interface of an Extension whose work needs the cluster's secrets and images, even before that work has
// a sandbox. Its methods name each piece of work as users know it, such as "firm harbor-light".
type Dependents interface {
	// LackSecrets lists the work that needs a secret which view does not have.
	LackSecrets(ctx context.Context, view *fsm.View) ([]string, error)
	// FollowSecrets returns once the work that lacks a secret is paused, and the work that has its secrets again is resumed.
	FollowSecrets(ctx context.Context) error
	// NeedImage lists the work that may still start a sandbox on an image.
	NeedImage(ctx context.Context, view *fsm.View, image string) ([]string, error)
}

// noDependents is the Dependents of a server that has no extension.
type noDependents struct{}

func (noDependents) LackSecrets(context.Context, *fsm.View) ([]string, error) { return nil, nil }
func (noDependents) FollowSecrets(context.Context) error                      { return nil }
func (noDependents) NeedImage(context.Context, *fsm.View, string) ([]string, error) {
	return nil, nil
}

func (s *Server) dependents() Dependents {
	if d, ok := s.extension.(Dependents); ok {
		return d
	}
	return noDependents{}
}

// changeSecret calls edit, which changes one secret in tx, and returns the effect on the work and the sandboxes that use the
// secret.
func (s *Server) changeSecret(ctx context.Context, tx *fsm.Tx, name string, edit func() error) (*api.SecretChange, error) {
	change := &api.SecretChange{FormerHosts: fsm.Get[*wire.Secret](tx.View, name).GetInfo().GetHosts()}
	before, err := s.dependents().LackSecrets(ctx, tx.View)
	if err != nil {
		return nil, err
	}
	if err := edit(); err != nil {
		return nil, err
	}
	after, err := s.dependents().LackSecrets(ctx, tx.View)
	if err != nil {
		return nil, err
	}
	change.Paused, change.Resumed = without(after, before), without(before, after)
	for _, sandbox := range fsm.List[*wire.Sandbox](tx.View, "") {
		holds := slices.ContainsFunc(sandbox.GetWiring().GetSecrets(), func(use *wire.SecretUse) bool { return use.GetName() == name })
		if holds && sandbox.GetInfo().GetFirm() == "" {
			change.Sandboxes = append(change.Sandboxes, sandbox.GetInfo().GetName())
		}
	}
	return change, nil
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// updateSecrets is UpdateOnce for a change to a secret. It returns once hosts, firms and sweeps have all applied the change.
func (s *Server) updateSecrets(ctx context.Context, reply proto.Message, draft func(*fsm.Tx) error) error {
	if err := s.UpdateOnce(ctx, reply, draft); err != nil {
		return err
	}
	if err := s.dependents().FollowSecrets(ctx); err != nil {
		return err
	}
	return s.enforcedEverywhere(ctx)
}
