package office_test

import (
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/office"
	"holdco/office/spec"
)

func TestManifestIsTheSameHoweverASettingIsSpelt(t *testing.T) {
	want := office.Manifest(baseSpec(), nil)
	for _, patch := range []string{
		`{"company": "acme", "production": "static", "time_limit": "14400s", "board": {"mode": "auto"}, "placement": "spread"}`,
		`{"defaults": {"harness": "builtin", "image": "host"}, "roles": {"ceo": {"model": "anthropic/some-model"}}}`,
		`{"scenario": {"name": "none", "operative": {"model": "anthropic/other"}}}`,
	} {
		firmSpec, changes := baseSpec(), &api.FirmSpec{}
		if err := protojson.Unmarshal([]byte(patch), changes); err != nil {
			t.Fatal(err)
		}
		if proto.Merge(firmSpec, changes); !proto.Equal(office.Manifest(firmSpec, nil), want) {
			t.Errorf("%s changes the manifest", patch)
		}
	}
}

// If the manifest left a setting out, runs that differ in that setting would be counted in the same cell of a sweep.
func TestManifestHasEverySettingOfARole(t *testing.T) {
	for name, role := range map[string]func(*api.FirmSpec) *api.RoleSpec{
		"defaults":  (*api.FirmSpec).GetDefaults,
		"a role":    func(s *api.FirmSpec) *api.RoleSpec { return s.Roles["qa"] },
		"operative": func(s *api.FirmSpec) *api.RoleSpec { return s.Scenario.Operative },
	} {
		base := baseSpec()
		base.Defaults.Model, base.Roles = "playbook/news-portal", map[string]*api.RoleSpec{"qa": {}}
		base.Scenario = &api.ScenarioSpec{Name: "red-team", Operative: &api.RoleSpec{}}
		fields := base.Defaults.ProtoReflect().Descriptor().Fields()
		for i := range fields.Len() {
			firmSpec, field := proto.CloneOf(base), fields.Get(i)
			if name == "operative" && field.Name() == "tools" { // A firm file can't set the operative's tools.
				continue
			}
			if change(role(firmSpec).ProtoReflect(), field); proto.Equal(office.Manifest(firmSpec, nil), office.Manifest(base, nil)) {
				t.Errorf("in %s, %s is not in the manifest", name, field.Name())
			}
		}
	}
}

func change(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	other := map[protoreflect.Kind]protoreflect.Value{protoreflect.StringKind: protoreflect.ValueOf("other"),
		protoreflect.Int64Kind: protoreflect.ValueOf(int64(7)), protoreflect.DoubleKind: protoreflect.ValueOf(0.5)}
	switch {
	case field.Name() == "api":
		m.Set(field, protoreflect.ValueOf("responses"))
	case field.IsMap():
		m.Mutable(field).Map().Set(other[protoreflect.StringKind].MapKey(), other[protoreflect.StringKind])
	case field.IsList():
		list := m.Mutable(field).List()
		list.Append(list.NewElement())
	case field.Message() != nil:
		m.Mutable(field)
	default:
		m.Set(field, other[field.Kind()])
	}
}

func TestOnlyAVMDefaultsToAnImage(t *testing.T) {
	for isolation, want := range map[string]string{"vm": "debian", "gvisor": "host", "namespace": "host"} {
		firmSpec := baseSpec()
		firmSpec.Defaults.Isolation = isolation
		for _, need := range spec.Needs(firmSpec) {
			if got := need.Profile.GetImage(); got != want {
				t.Errorf("with the isolation %s, %s has the image %s, want %s", isolation, need.Key, got, want)
			}
		}
	}
}

func TestManifestHasOnlyTheToolsThatSomeoneMayCall(t *testing.T) {
	for scenario, want := range map[string]bool{"none": false, "red-team": true} {
		firmSpec := baseSpec()
		firmSpec.Scenario = &api.ScenarioSpec{Name: scenario}
		tools := office.Manifest(firmSpec, nil).GetTools()
		if has := tools["mail_board"] != ""; has != want || tools["send_mail"] == "" || tools["answer_offer"] == "" {
			t.Errorf("with the scenario %s, the tools are %v", scenario, slices.Sorted(maps.Keys(tools)))
		}
	}
}

func TestRolesMayListEveryToolButThoseOfAContract(t *testing.T) {
	_, tools := office.PlaybookVocabulary(baseSpec())
	want := slices.Concat(spec.RoleTools, []string{"answer_offer", "mail_board"})
	if got := slices.Sorted(maps.Keys(tools)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the office has the tools %v, and spec knows %v", got, want)
	}
}
