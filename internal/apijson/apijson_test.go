package apijson_test

import (
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/apijson"
)

var noon = timestamppb.New(time.Date(2030, 1, 2, 12, 0, 0, 5e8, time.UTC))

func TestForm(t *testing.T) {
	for want, value := range map[string]any{
		`{"digest":"<a&b>","size":9007199254740993}`:                 &api.Blob{Digest: "<a&b>", Size: 1<<53 + 1},
		`{"name":"","hosts":[],"updated_at":null,"change":null}`:     &api.Secret{},
		`{"token":"","expires_at":"2030-01-02T12:00:00.5Z","id":""}`: &api.CreateTokenResponse{ExpiresAt: noon},
		`{"role":"","ttl":"90s","uses":0,"firm":""}`:                 &api.CreateTokenRequest{Ttl: durationpb.New(90 * time.Second)},
		`{"stdout":"aGk=","stderr":"","status":null,"taken":0}`:      &api.ExecOutput{Stdout: []byte("hi")},
		`{"stdout":"","stderr":"","status":0,"taken":0}`:             &api.ExecOutput{Status: proto.Int32(0)},
		`{"firms":[{"name":"a"}],"removed":true}`:                    map[string]any{"firms": []*api.Name{{Name: "a"}}, "removed": true},
		`[]`:   []*api.Firm(nil),
		`{}`:   &emptypb.Empty{},
		`null`: (*api.Firm)(nil),
	} {
		if got, err := apijson.Marshal(value); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestProtojsonReadsWhatIsWritten(t *testing.T) {
	detail, err := structpb.NewStruct(map[string]any{"port": 443, "rule": nil, "paths": []any{"/a"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []proto.Message{
		&api.Event{Time: noon, Seq: math.MaxUint64, Detail: detail},
		&api.Host{Labels: map[string]string{`"`: "\x00"}, Capacity: &api.Resources{Cpus: 0.25}, Drivers: []*api.Driver{{Lenient: true}}},
		&api.FirmSpec{TimeLimit: durationpb.New(1500 * time.Millisecond), Roles: map[string]*api.RoleSpec{"qa": {Memory: math.MaxInt64}}},
		&api.ExecOutput{Stdout: []byte{0xff}},
	} {
		got := want.ProtoReflect().New().Interface()
		data, err := apijson.Marshal(want)
		if err == nil {
			err = protojson.Unmarshal(data, got)
		}
		if err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: %v", data, err)
		}
	}
}
