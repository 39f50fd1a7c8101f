package server

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

func TestASecretOpensOnlyUnderItsKeyAndForItsHosts(t *testing.T) {
	const value = "made-up-value"
	withKey := func(fill byte) *Server {
		return &Server{identity: &pki.Identity{SealKey: bytes.Repeat([]byte{fill}, 32)}}
	}
	s, tx := withKey(1), fsm.New().Begin(time.Now())
	if err := s.PutSecret(tx, "key", []string{"api.example.com"}, value); err != nil {
		t.Fatal(err)
	}
	if entry, err := tx.Entry("", nil); err != nil || bytes.Contains(entry, []byte(value)) {
		t.Fatalf("the log entry is %q, with %v", entry, err)
	}
	open := func(s *Server, id string) (*wire.OpenSecret, error) {
		secrets, err := s.openSecrets(&wire.Sandbox{Info: &api.Sandbox{Id: id}, Wiring: &wire.Wiring{Secrets: []*wire.SecretUse{{Name: "key"}}}},
			[]*wire.Secret{fsm.Get[*wire.Secret](tx.View, "key")})
		if err != nil {
			return nil, err
		}
		return secrets[0], nil
	}
	first, _ := open(s, "one")
	again, _ := open(s, "one")
	other, _ := open(s, "two")
	if first.GetValue() != value || first.GetPlaceholder() != again.GetPlaceholder() || first.GetPlaceholder() == other.GetPlaceholder() {
		t.Errorf("opened as %v, then %v, and for another sandbox %v", first, again, other)
	}
	if _, err := open(withKey(2), "one"); err == nil {
		t.Error("another cluster's key opened it")
	}
	moved := proto.CloneOf(fsm.Get[*wire.Secret](tx.View, "key"))
	moved.Info.Hosts = []string{"elsewhere.example.com"}
	tx.Put("key", "", moved)
	if _, err := open(s, "one"); err == nil {
		t.Error("it opened for a host that was edited into the log")
	}
}

func TestABadSecretIsRefusedWithoutBeingQuoted(t *testing.T) {
	for want, r := range map[string]*api.SetSecretRequest{
		"line break":        {Name: "key", Hosts: []string{"a.com"}, Value: "made-up\r\nX: y"},
		"16 KiB":            {Name: "key", Hosts: []string{"a.com"}, Value: strings.Repeat("made-up", maxSecretSize)},
		"--host":            {Name: "key", Value: "made-up"},
		"not a host's name": {Name: "key", Hosts: []string{"https://a.com"}, Value: "made-up"},
	} {
		if _, err := checkSecret(r); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
