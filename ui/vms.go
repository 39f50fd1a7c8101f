package ui

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/asciicast"
)

// usagePatience keeps a silent host from holding up the list.
const usagePatience = 4 * time.Second

// machine is a sandbox with what it is doing.
type machine struct {
	*api.Sandbox
	Usage *api.Usage
}

func (v *visit) sandboxName(place string) string { return v.Firm.GetName() + "." + place }

// sandbox returns nil for one that the firm has given back.
func (v *visit) sandbox(place string) (*api.FirmSandbox, error) {
	list, err := v.ListFirmSandboxes(v.ctx, v.name())
	for _, box := range list.GetSandboxes() {
		if box.GetSandbox().GetName() == v.sandboxName(place) {
			return box, nil
		}
	}
	return nil, err
}

func (v *visit) measure(sandbox *api.Sandbox) machine {
	if sandbox.GetState() != "running" {
		return machine{Sandbox: sandbox}
	}
	ctx, cancel := context.WithTimeout(v.ctx, usagePatience)
	defer cancel()
	usage, err := v.GetUsage(ctx, &api.Name{Name: sandbox.GetName()})
	if err != nil {
		usage = &api.Usage{Problem: status.Convert(err).Message()}
	}
	return machine{sandbox, usage}
}

func (v *visit) recordings(sandbox string) (*api.EventPage, error) {
	return v.events(&api.PageEventsRequest{Sandbox: sandbox, Kinds: []string{asciicast.Kind}, Detail: map[string]string{"code": asciicast.Open},
		Cursor: v.Query("recorded"), Limit: 10})
}

func vmsPage(v *visit) (facts, error) {
	list, err := v.ListFirmSandboxes(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	machines, present := make([]machine, len(list.GetSandboxes())), map[string]bool{}
	var measuring sync.WaitGroup
	for i, box := range list.GetSandboxes() {
		present[v.Place(box.GetSandbox().GetName())] = true
		measuring.Go(func() { machines[i] = v.measure(box.GetSandbox()) })
	}
	recordings, err := v.recordings("")
	measuring.Wait()
	var gone []*api.Worker
	for _, w := range v.Firm.GetWorkers() {
		if !present[w.GetId()] && w.GetHost() != "" {
			gone = append(gone, w)
		}
	}
	return facts{"Machines": machines, "Gone": gone, "Recordings": recordings.GetEvents(), "Recorded": v.byCursor("recorded", recordings.GetNext())}, err
}

func vmPage(v *visit) (facts, error) {
	place := v.r.PathValue("place")
	v.Title = v.Who(place)
	box, err := v.sandbox(place)
	if err != nil {
		return nil, err
	}
	f := facts{"Place": place, "Machine": v.measure(box.GetSandbox())}
	for name, kind := range map[string]string{"Connections": "net", "Programs": "exec"} {
		page, err := v.events(&api.PageEventsRequest{Sandbox: v.sandboxName(place), Kinds: []string{kind}, Limit: 12})
		if err != nil {
			return nil, err
		}
		f[name] = page.GetEvents()
	}
	recordings, err := v.recordings(v.sandboxName(place))
	f["Recordings"], f["Recorded"] = recordings.GetEvents(), v.byCursor("recorded", recordings.GetNext())
	return f, err
}
