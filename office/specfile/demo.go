package specfile

import (
	_ "embed"

	"holdco/api"
)

// Template is the commented firm file that users start from.
//
//go:embed template.yaml
var Template string

// Demo returns a scripted firm that runs on any Linux host, with no key, image or KVM.
func Demo(name string) *api.FirmSpec {
	return &api.FirmSpec{
		Name:    name,
		Company: "Harbor Light Media",
		Task: "We want to enter the news business and earn from advertising. " +
			"Ship a first portal fed by RSS, with a name, a look and a launch plan.",
		Budget:     1_000_000,
		CeoName:    "Ines",
		Defaults:   &api.RoleSpec{Harness: "builtin", Model: "playbook/news-portal", Image: "host", Isolation: "namespace"},
		Production: "static",
		Board:      &api.BoardSpec{Mode: "auto", MaxBudget: 5_000_000},
	}
}
