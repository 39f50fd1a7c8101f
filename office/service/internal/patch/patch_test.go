package patch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/officerpc"
)

// randomManifest draws from few values, so that two manifests agree in some parts and differ in others.
func randomManifest(r *rand.Rand) *api.Manifest {
	text := func() string {
		return []string{"", "a", strings.Repeat("long é ", 9000), strings.Repeat("long é ", 9000) + "b"}[r.IntN(4)]
	}
	m := &api.Manifest{Firm: text(), Prompts: map[string]string{}}
	for range r.IntN(4) {
		m.Prompts[fmt.Sprint(r.IntN(3))] = text()
	}
	if r.IntN(4) > 0 {
		m.Settings = &api.FirmSpec{CheckpointBefore: []string{"git", "admin"}[:r.IntN(3)], Roles: map[string]*api.RoleSpec{},
			Review:   []*api.ReviewSpec{nil, {}, {Approvals: new(int32(0))}, {Approvals: new(int32(2))}}[r.IntN(4)],
			Handbook: []*string{nil, new(""), new("a")}[r.IntN(3)]}
		for range r.IntN(3) {
			m.Settings.Roles[fmt.Sprint(r.IntN(2))] = &api.RoleSpec{Prompt: text()}
		}
	}
	return m
}

func TestApplyUndoesDiff(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		base, m := randomManifest(r), randomManifest(r)
		kept, row := proto.CloneOf(base), &officerpc.Inheritance{}
		row.Manifest, row.ManifestPaths = Diff(base, m)
		stored, err := proto.Marshal(row)
		if err == nil {
			err = proto.Unmarshal(stored, row)
		}
		if got := Apply(base, row.GetManifest(), row.GetManifestPaths()); err != nil || !proto.Equal(got, m) || !proto.Equal(base, kept) {
			t.Fatalf("seed %d: the patch %.500v gives %.500v, %v", seed, row, got, err)
		}
	}
}

func TestAPatchHoldsOnlyTheChange(t *testing.T) {
	var lines strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&lines, "Rule %d.\n", i*i)
	}
	base := &api.Manifest{Prompts: map[string]string{"ceo": lines.String(), "qa": lines.String()}, Settings: &api.FirmSpec{Name: "a", Task: lines.String()}}
	m := proto.CloneOf(base)
	m.Settings.Name, m.Prompts["qa"] = "b", "First.\n"+lines.String()+"Last.\n"
	values, paths := Diff(base, m)
	if size := proto.Size(&officerpc.Inheritance{Manifest: values, ManifestPaths: paths}); size > 300 {
		t.Errorf("the patch has %d bytes", size)
	}
}
