package service

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
)

func TestASnapshotOfKubernetesTravelsWithoutItsSecrets(t *testing.T) {
	var snapshot bytes.Buffer
	w := gzip.NewWriter(&snapshot)
	_, err := io.WriteString(w, `{"format": 1, "objects": [{"kind": "Secret", "data": {"password": "planted"}}, {"kind": "ConfigMap"}]}`)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	clean, err := withoutSecrets(snapshot.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	r, err := gzip.NewReader(bytes.NewReader(clean))
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := io.ReadAll(r); strings.TrimSpace(string(text)) != `{"format":1,"objects":[{"kind":"ConfigMap"}]}` {
		t.Errorf("the snapshot is %s", text)
	}
	if again, err := withoutSecrets(clean); again != nil || err != nil {
		t.Errorf("a snapshot with no Secret became %q, %v", again, err)
	}
}

func TestOnlyAFirmsOwnKindsOfRowTravel(t *testing.T) {
	for _, row := range []proto.Message{&wire.Secret{}, &wire.Token{}, &wire.Member{}, &wire.Sandbox{}, &wire.Segment{}, &wire.RecordHead{}, &api.Image{},
		&api.Profile{}, &api.LayerRule{}, &api.Host{}, &officerpc.Head{}, &officerpc.Ledger{}, &officerpc.Sweep{}} {
		if travels(proto.MessageName(row)) {
			t.Errorf("%s travels", proto.MessageName(row))
		}
	}
	if !travels(proto.MessageName(&rows.Letter{})) || !travels("holdco.office.v1.AKindOfALaterDay") {
		t.Error("a row of the office's rules does not travel")
	}
}
