package service

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office"
	"holdco/office/firmfile"
	"holdco/office/internal/desk"
	"holdco/server"
)

// StartFirm checks all that it can before anything is stored, so a firm that is refused leaves nothing.
func (b board) StartFirm(ctx context.Context, spec *api.FirmSpec) (*api.Firm, error) {
	if err := server.CheckFirm(ctx, spec.GetName()); err != nil {
		return nil, err
	}
	if err := firmfile.Check(spec); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	for _, reference := range spec.GetReferences() {
		if reference.GetBlob().GetSize() > office.MaxFileSize {
			return nil, status.Errorf(codes.InvalidArgument, "the reference %s is larger than the limit of %d MiB", reference.GetName(), office.MaxFileSize>>20)
		}
		if err := b.engine.CheckBlob(ctx, reference.GetBlob()); err != nil {
			return nil, err
		}
	}
	reply := &api.Firm{}
	return reply, b.change(ctx, spec.GetName(), reply, func(d *draft) error {
		if d.head() != nil {
			return status.Errorf(codes.AlreadyExists, "a firm named %s exists already; give this one another name, or delete that one with `holdco firm rm %[1]s`", d.name)
		}
		head, err := b.provide(d, spec)
		if err != nil {
			return err
		}
		d.setHead(head)
		d.enqueue(spec)
		if _, err := d.apply(office.Kickoff{Spec: spec, Queued: true}); err != nil {
			return err
		}
		proto.Merge(reply, b.show(d.firm))
		return nil
	})
}

// provide checks that the cluster has the images and the keys that any of the firm's roles would need.
func (s *service) provide(d *draft, spec *api.FirmSpec) (*desk.Head, error) {
	models, profiles := office.Needs(spec)
	for _, profile := range profiles {
		if _, err := server.ImageOf(d.view, profile); err != nil {
			return nil, status.Errorf(status.Code(err), "%s; or, with no VM, set `isolation: namespace` under defaults", message(err))
		}
	}
	head := &desk.Head{Seed: []byte(rand.Text()), Keys: map[string]string{}}
	for _, model := range models {
		key, err := s.keyFor(d, model)
		if err != nil {
			return nil, err
		}
		head.Keys[model.Host] = key
	}
	return head, nil
}

// keyFor names the secret that is the key to a model's host. A playbook has one too, so that a scripted
// run takes the path of a paid one.
func (s *service) keyFor(d *draft, model office.Model) (string, error) {
	bound := server.SecretsFor(d.view, model.Host)
	switch {
	case len(bound) == 1:
		return bound[0], nil
	case len(bound) == 0 && model.Provider == office.ProviderPlaybook:
		return model.Host, s.engine.PutSecret(d.tx, model.Host, []string{model.Host}, rand.Text())
	case len(bound) == 0:
		return "", status.Errorf(codes.FailedPrecondition, "%s needs a key, and no secret is bound to %s; give the key on standard input to `holdco secret set %s --host %[2]s`",
			model, model.Host, model.Provider)
	}
	for _, usual := range []string{model.Provider, model.KeyEnv} {
		if slices.Contains(bound, usual) {
			return usual, nil
		}
	}
	return "", status.Errorf(codes.FailedPrecondition, "the secrets %s are all bound to %s; name the one for firms %q, or remove the others",
		strings.Join(bound, ", "), model.Host, model.Provider)
}
