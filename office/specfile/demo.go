package specfile

import (
	_ "embed"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/office/spec"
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

// Trial returns a scripted firm that releases a server on Kubernetes, with all of its sandboxes on one image.
func Trial(name, isolation, image string) *api.FirmSpec {
	firmSpec := Demo(name)
	firmSpec.Defaults.Model, firmSpec.Defaults.Isolation, firmSpec.Defaults.Image = "playbook/news-server", isolation, image
	firmSpec.Production, firmSpec.Cluster, firmSpec.KeepProduction = spec.Kubernetes, &api.Profile{Image: image}, durationpb.New(0)
	firmSpec.Task, firmSpec.ExpectedWorkers, firmSpec.TimeLimit = "Run a news server in production.", 3, durationpb.New(time.Hour)
	return firmSpec
}
