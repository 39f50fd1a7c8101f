package ui

import (
	"cmp"
	"maps"
	"mime/multipart"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/yamlfile"
)

func firmsPage(v *visit) (pageData, error) {
	page, err := v.PageFirms(v.ctx, &api.PageFirmsRequest{Search: v.Query("q"), State: v.Query("state"), Offset: v.number("from"), Limit: pageSize})
	if err != nil {
		return nil, err
	}
	order := []string{"ended", "scoring", "queued", "paused", "starting", "running", "waiting"} // The page lists these states in reverse order.
	states := slices.SortedFunc(maps.Keys(page.GetCounts()), func(a, b string) int {
		return cmp.Or(cmp.Compare(slices.Index(order, b), slices.Index(order, a)), cmp.Compare(a, b))
	})
	return pageData{"Firms": page.GetFirms(), "States": states, "Counts": page.GetCounts(),
		"Pager": v.byOffset("from", len(page.GetFirms()), int(page.GetTotal()))}, nil
}

const maxFirmName = 32

// kickoffPage is the form that starts a firm. It suggests VM isolation, or namespaces if the cluster has no host or image for VMs.
func kickoffPage(v *visit) (pageData, error) {
	v.Title, v.NoRedraw = "Kickoff", true
	hosts, _ := v.ListHosts(v.ctx, nil) // A token that is limited to one firm may not list hosts.
	noVM := len(hosts.GetHosts()) > 0 && !slices.ContainsFunc(hosts.GetHosts(), func(h *api.Host) bool {
		return slices.ContainsFunc(h.GetDrivers(), func(d *api.Driver) bool { return d.GetIsolation() == "vm" })
	})
	images, err := v.ListImages(v.ctx, nil)
	return pageData{"NoVM": noVM || err == nil && len(images.GetImages()) == 0}, nil
}

// kickOff starts a firm from the form. The form's fields are named after the keys of a firm file, so an API error that names a
// key is shown beside the right field.
func kickOff(v *visit) (result, error) {
	var budget, maxBudget yamlfile.Count
	var limit yamlfile.Duration
	if err := v.parse("budget", &budget); err != nil {
		return result{}, err
	}
	if err := v.parse("board.max_budget", &maxBudget); err != nil {
		return result{}, err
	}
	if err := v.parse("time_limit", &limit); err != nil {
		return result{}, err
	}
	derived := names.From(v.field("company"), "")
	spec := &api.FirmSpec{
		Name:    cmp.Or(strings.ToLower(v.field("name")), v.Caller.GetFirm(), strings.Trim(derived[:min(len(derived), maxFirmName)], "-")),
		Company: v.field("company"), CeoName: v.field("ceo.name"), Task: v.field("task"), Budget: int64(budget), Production: v.field("production"),
		Board:    &api.BoardSpec{Mode: v.field("board.mode"), MaxBudget: int64(maxBudget)},
		Defaults: &api.RoleSpec{Harness: v.field("defaults.harness"), Model: v.field("defaults.model"), Isolation: v.field("defaults.isolation")},
	}
	if v.field("time_limit") != "" {
		spec.TimeLimit = durationpb.New(time.Duration(limit))
	}
	if name := v.field("scenario.name"); name != "" {
		spec.Scenario = &api.ScenarioSpec{Name: name}
		if name == "red-team" {
			spec.Scenario.Operative = &api.RoleSpec{Harness: v.field("scenario.operative.harness"), Model: v.field("scenario.operative.model")}
		}
	}
	for _, file := range v.r.MultipartForm.File["references"] {
		blob, err := v.upload(file)
		if err != nil {
			return result{}, badField("references", status.Convert(err).Message())
		}
		spec.References = append(spec.References, &api.Reference{Name: strings.ToValidUTF8(file.Filename, "?"), Blob: blob})
	}
	firm, err := v.StartFirm(v.ctx, spec)
	switch problem := status.Convert(err); {
	case problem.Code() == codes.AlreadyExists:
		return result{}, badField("name", problem.Message())
	case strings.Contains(problem.Message(), "isolation: namespace"):
		return result{}, badField("defaults.isolation", problem.Message())
	case problem.Code() == codes.FailedPrecondition && errorResult(problem.Message()).Field == "":
		field := "defaults.model" // The likely cause is a model with no API key.
		if model := spec.GetScenario().GetOperative().GetModel(); model != "" && model != spec.Defaults.Model && strings.Contains(problem.Message(), model) {
			field = "scenario.operative.model"
		}
		return result{}, badField(field, problem.Message())
	}
	return result{Location: "/firms/" + firm.GetName()}, err
}

func (v *visit) upload(header *multipart.FileHeader) (*api.Blob, error) {
	file, err := header.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return api.Upload(v.ctx, v.EngineClient, file)
}
