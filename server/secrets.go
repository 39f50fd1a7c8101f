package server

import (
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/pki"
	"holdco/internal/wire"
	"holdco/policy"
)

const (
	maxSecretSize  = 16 << 10
	maxSecretHosts = 64
)

// PutSecret encrypts and stores a secret. hosts lists the host names that may receive it, in the form that checkSecret returns.
func (s *Server) PutSecret(tx *fsm.Tx, name string, hosts []string, value string) error {
	sealed, err := seal(s.identity.SealKey, &api.Secret{Name: name, Hosts: hosts, UpdatedAt: timestamppb.New(tx.Now)}, value)
	if err != nil {
		return err
	}
	tx.Put(name, "", sealed)
	return nil
}

// openSecrets decrypts a sandbox's secrets. A secret that has been removed keeps its placeholder, but has no value until it is set
// again.
func (s *Server) openSecrets(sandbox *wire.Sandbox, sealed []*wire.Secret) ([]*wire.OpenSecret, error) {
	var secrets []*wire.OpenSecret
	for i, use := range sandbox.GetWiring().GetSecrets() {
		placeholder, err := derive(s.identity.SealKey, "placeholder "+sandbox.GetInfo().GetId()+" "+use.GetName(), 16)
		if err != nil {
			return nil, err
		}
		open := &wire.OpenSecret{Name: use.GetName(), Env: use.GetEnv(), Placeholder: "holdco-placeholder-" + hex.EncodeToString(placeholder)}
		secrets = append(secrets, open)
		stored := sealed[i]
		if stored == nil {
			continue
		}
		if open.Value, err = unseal(s.identity.SealKey, stored); err != nil {
			return nil, err
		}
		open.Hosts = stored.GetInfo().GetHosts()
	}
	return secrets, nil
}

// SecretHasPrefix reports whether a secret's value starts with prefix. It lets a caller tell the kind of an API key without seeing
// the key.
func (s *Server) SecretHasPrefix(view *fsm.View, name, prefix string) (bool, error) {
	stored, err := find[*wire.Secret](view, "secret", name)
	if err != nil {
		return false, err
	}
	value, err := unseal(s.identity.SealKey, stored)
	return strings.HasPrefix(strings.TrimSpace(value), prefix), err
}

// SecretsFor returns the names of the secrets that may be sent to a host name.
func SecretsFor(view *fsm.View, host string) []string {
	var found []string
	for _, secret := range fsm.List[*wire.Secret](view, "") {
		if slices.Contains(secret.GetInfo().GetHosts(), host) {
			found = append(found, secret.GetInfo().GetName())
		}
	}
	return found
}

// checkSecret validates a request, and returns its hosts in canonical form. Its errors never quote the secret's value.
func checkSecret(r *api.SetSecretRequest) ([]string, error) {
	if err := names.CheckSecret(r.GetName()); err != nil {
		return nil, err
	}
	switch value := r.GetValue(); {
	case value == "" || len(value) > maxSecretSize:
		return nil, errors.New("a secret's value has from 1 byte to 16 KiB; give it on standard input")
	case strings.ContainsFunc(value, unicode.IsControl):
		return nil, errors.New("the value has a line break or a control character, so it can't go in an HTTP header; give the key alone, on one line")
	case len(r.GetHosts()) == 0 || len(r.GetHosts()) > maxSecretHosts:
		return nil, fmt.Errorf("a secret is bound to from 1 to %d hosts; name each with --host", maxSecretHosts)
	}
	var hosts []string
	for _, given := range r.GetHosts() {
		host, err := policy.CanonicalHost(given)
		if err != nil {
			return nil, fmt.Errorf("%.80q is not a host's name; give the name alone, such as api.anthropic.com", given)
		}
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

func (e engine) SetSecret(ctx context.Context, r *api.SetSecretRequest) (*api.Secret, error) {
	hosts, err := checkSecret(r)
	if err != nil {
		return nil, invalid(err)
	}
	reply := &api.Secret{}
	return reply, e.updateSecrets(ctx, reply, func(tx *fsm.Tx) error {
		change, err := e.changeSecret(ctx, tx, r.GetName(), func() error { return e.PutSecret(tx, r.GetName(), hosts, r.GetValue()) })
		proto.Merge(reply, fsm.Get[*wire.Secret](tx.View, r.GetName()).GetInfo())
		reply.Change = change
		return err
	})
}

func (e engine) ListSecrets(context.Context, *emptypb.Empty) (*api.ListSecretsResponse, error) {
	reply := &api.ListSecretsResponse{}
	for _, secret := range fsm.List[*wire.Secret](e.state.View(), "") {
		reply.Secrets = append(reply.Secrets, secret.GetInfo())
	}
	return reply, nil
}

func (e engine) DeleteSecret(ctx context.Context, r *api.Name) (*api.SecretChange, error) {
	reply := &api.SecretChange{}
	return reply, e.updateSecrets(ctx, reply, func(tx *fsm.Tx) error {
		secret, err := find[*wire.Secret](tx.View, "secret", r.GetName())
		if err != nil {
			return err
		}
		change, err := e.changeSecret(ctx, tx, r.GetName(), func() error {
			tx.Delete(r.GetName(), secret)
			return nil
		})
		proto.Merge(reply, change)
		return err
	})
}

// derive makes a key for one purpose from the seal key, which is the servers' master key for secrets and is never in Raft's log.
func derive(sealKey []byte, purpose string, size int) ([]byte, error) {
	return hkdf.Key(sha256.New, sealKey, nil, purpose, size)
}

func sealer(sealKey []byte) (cipher.AEAD, error) { return pki.NewAEAD(sealKey, "seal") }

// additionalData returns the AEAD's additional data for a secret: its name and its hosts. If someone edits the hosts in Raft's log to
// redirect the secret, its value no longer decrypts.
func additionalData(info *api.Secret) []byte {
	return []byte(info.GetName() + " " + strings.Join(info.GetHosts(), " "))
}

func seal(sealKey []byte, info *api.Secret, value string) (*wire.Secret, error) {
	aead, err := sealer(sealKey)
	if err != nil {
		return nil, err
	}
	return &wire.Secret{Info: info, Sealed: aead.Seal(nil, nil, []byte(value), additionalData(info))}, nil
}

func unseal(sealKey []byte, stored *wire.Secret) (string, error) {
	aead, err := sealer(sealKey)
	if err != nil {
		return "", err
	}
	value, err := aead.Open(nil, nil, stored.GetSealed(), additionalData(stored.GetInfo()))
	if err != nil {
		return "", fmt.Errorf("the secret %s can't be decrypted; set it again with `holdco secret set`", stored.GetInfo().GetName())
	}
	return string(value), nil
}

// Dependents is the part of an Extension that reports which of its firms and sweeps need a secret or an image, even before they
// have sandboxes. Its methods name each of them as users know it, such as "firm harbor-light".
type Dependents interface {
	// LackSecrets lists the firms and sweeps that need a secret which view does not have.
	LackSecrets(ctx context.Context, view *fsm.View) ([]string, error)
	// FollowSecrets waits until the firms and sweeps that lack a secret are paused, and any that have their secrets again are resumed.
	FollowSecrets(ctx context.Context) error
	// NeedImage lists the firms and sweeps that may still start a sandbox on an image.
	NeedImage(ctx context.Context, view *fsm.View, image string) ([]string, error)
}

// changeSecret calls edit, which changes one secret in tx. It returns the effect on the firms, sweeps and sandboxes that use the
// secret.
func (s *Server) changeSecret(ctx context.Context, tx *fsm.Tx, name string, edit func() error) (*api.SecretChange, error) {
	change := &api.SecretChange{FormerHosts: fsm.Get[*wire.Secret](tx.View, name).GetInfo().GetHosts()}
	before, err := s.extension.LackSecrets(ctx, tx.View)
	if err != nil {
		return nil, err
	}
	if err := edit(); err != nil {
		return nil, err
	}
	after, err := s.extension.LackSecrets(ctx, tx.View)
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
	if err := s.extension.FollowSecrets(ctx); err != nil {
		return err
	}
	return s.enforcedEverywhere(ctx)
}
