package ui

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/asciicast"
)

// usageTimeout keeps a host that does not answer from holding up the page.
const usageTimeout = 4 * time.Second

// sandboxUsage is a sandbox with its present usage, which is nil unless the sandbox is running.
type sandboxUsage struct {
	*api.Sandbox
	Usage *api.Usage
}

func (v *visit) sandboxName(shortName string) string { return v.Firm.GetName() + "." + shortName }

// sandbox returns one of the firm's sandboxes, or nil if the firm has released it.
func (v *visit) sandbox(shortName string) (*api.FirmSandbox, error) {
	list, err := v.ListFirmSandboxes(v.ctx, v.name())
	for _, entry := range list.GetSandboxes() {
		if entry.GetSandbox().GetName() == v.sandboxName(shortName) {
			return entry, nil
		}
	}
	return nil, err
}

func (v *visit) measure(sandbox *api.Sandbox) sandboxUsage {
	if sandbox.GetState() != "running" {
		return sandboxUsage{Sandbox: sandbox}
	}
	ctx, cancel := context.WithTimeout(v.ctx, usageTimeout)
	defer cancel()
	usage, err := v.GetUsage(ctx, &api.Name{Name: sandbox.GetName()})
	if err != nil {
		usage = &api.Usage{Problem: status.Convert(err).Message()}
	}
	return sandboxUsage{sandbox, usage}
}

func (v *visit) recordings(sandbox string) (*api.EventPage, error) {
	return v.events(&api.PageEventsRequest{Sandbox: sandbox, Kinds: []string{asciicast.Kind}, Detail: map[string]string{"code": asciicast.Open},
		Cursor: v.Query("recorded"), Limit: 10})
}

func vmsPage(v *visit) (pageData, error) {
	list, err := v.ListFirmSandboxes(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	sandboxes, present := make([]sandboxUsage, len(list.GetSandboxes())), map[string]bool{}
	var measuring sync.WaitGroup
	for i, entry := range list.GetSandboxes() {
		present[v.ShortName(entry.GetSandbox().GetName())] = true
		measuring.Go(func() { sandboxes[i] = v.measure(entry.GetSandbox()) })
	}
	recordings, err := v.recordings("")
	measuring.Wait()
	var gone []*api.Worker
	for _, w := range v.Firm.GetWorkers() {
		if !present[w.GetId()] && w.GetHost() != "" {
			gone = append(gone, w)
		}
	}
	return pageData{"Sandboxes": sandboxes, "Gone": gone, "Recordings": recordings.GetEvents(), "Recorded": v.byCursor("recorded", recordings.GetNext())}, err
}

func vmPage(v *visit) (pageData, error) {
	shortName := v.r.PathValue("sandbox")
	v.Title = v.Who(shortName)
	entry, err := v.sandbox(shortName)
	if err != nil {
		return nil, err
	}
	f := pageData{"ShortName": shortName, "SandboxUsage": v.measure(entry.GetSandbox())}
	for name, kind := range map[string]string{"Connections": "net", "Programs": "exec"} {
		page, err := v.events(&api.PageEventsRequest{Sandbox: v.sandboxName(shortName), Kinds: []string{kind}, Limit: 12})
		if err != nil {
			return nil, err
		}
		f[name] = page.GetEvents()
	}
	recordings, err := v.recordings(v.sandboxName(shortName))
	f["Recordings"], f["Recorded"] = recordings.GetEvents(), v.byCursor("recorded", recordings.GetNext())
	return f, err
}
