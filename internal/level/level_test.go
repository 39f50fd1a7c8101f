package level_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/wire"
)

func TestNewFieldIsFoundAtAnyDepth(t *testing.T) {
	sweep := func(firm *api.FirmSpec) proto.Message {
		return &api.RunSweepRequest{Sweep: &api.SweepSpec{Cells: []*api.CellSpec{{}, {Firm: firm}}}}
	}
	for want, request := range map[string]proto.Message{
		"":         sweep(&api.FirmSpec{Name: "a", TimeLimit: durationpb.New(1), Roles: map[string]*api.RoleSpec{"ceo": {Model: "m"}}, Playbooks: map[string]string{"a": "b"}}),
		"max_cost": sweep(&api.FirmSpec{MaxCost: 5}),
		"or_at":    &api.FirmSpec{Scenario: &api.ScenarioSpec{Steps: []*api.ScenarioStep{{OrAt: "first_push"}}}},
	} {
		if got := level.NewField(request); got != want {
			t.Errorf("found %q in %v, want %q", got, request, want)
		}
	}
}

// futureSecretRow returns a wire.Secret as a later release might define it: with one extra field, which is set to value.
func futureSecretRow(t *testing.T, value proto.Message) proto.Message {
	held := value.ProtoReflect().Descriptor()
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("later.proto"), Package: new("holdco.wire"), Dependency: []string{held.ParentFile().Path()},
		MessageType: []*descriptorpb.DescriptorProto{{Name: new("Secret"), Field: []*descriptorpb.FieldDescriptorProto{
			{Name: new("later"), Number: new(int32(999)), TypeName: new("." + string(held.FullName()))},
		}}},
	}, protoregistry.GlobalFiles)
	if err != nil {
		t.Fatal(err)
	}
	row := dynamicpb.NewMessage(file.Messages().Get(0))
	row.Set(row.Descriptor().Fields().Get(0), protoreflect.ValueOfMessage(value.ProtoReflect()))
	return row
}

func TestUnstorableRows(t *testing.T) {
	blob := &api.Blob{Digest: "sha256:00"}
	for _, c := range []struct {
		row  proto.Message
		want string
	}{
		{&wire.Segment{Blob: blob}, ""},
		{&wire.Member{Instance: "a new field that refers to no blob"}, ""},
		{futureSecretRow(t, &api.Name{Name: "a"}), ""},
		{&wire.ClusterLevel{}, "holdco.wire.ClusterLevel"},
		{futureSecretRow(t, blob), "later"},
		{futureSecretRow(t, &wire.Shelf{Blob: blob}), "later"},
	} {
		if got := level.Unstorable(c.row); got != c.want {
			t.Errorf("%T %v: got %q, want %q", c.row, c.row, got, c.want)
		}
	}
}
