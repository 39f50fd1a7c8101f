package ui

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/paging"
)

func fleetPage(v *visit) (pageData, error) {
	v.Poll = true
	cluster, err := v.GetStatus(v.ctx, nil)
	if err != nil {
		return nil, err
	}
	all, err := v.ListSandboxes(v.ctx, nil)
	if err != nil {
		return nil, err
	}
	capacity, reserved, ready, placed := &api.Resources{}, &api.Resources{}, 0, 0
	add := func(to, more *api.Resources) {
		to.Cpus, to.Memory = to.GetCpus()+more.GetCpus(), to.GetMemory()+more.GetMemory()
	}
	for _, host := range cluster.GetHosts() {
		placed += int(host.GetSandboxes())
		if host.GetState() == "ready" {
			ready++
			add(capacity, host.GetCapacity())
			add(reserved, host.GetReserved())
		}
	}
	waiting := slices.DeleteFunc(all.GetSandboxes(), func(s *api.Sandbox) bool { return s.GetState() != "waiting" })
	shown := paging.Cut(waiting, v.number("from"), pageSize)
	queued, err := v.PageFirms(v.ctx, &api.PageFirmsRequest{State: "queued", Limit: 5})
	return pageData{"Cluster": cluster, "Capacity": capacity, "Reserved": reserved, "Ready": ready, "Placed": placed,
		"Waiting": shown, "AllWaiting": len(waiting), "Pager": v.byOffset("from", len(shown), len(waiting)), "Queued": queued}, err
}

func makeJoinCommand(v *visit) (result, error) {
	role := "agent"
	if v.field("role") == "server" {
		role = "server"
	}
	made, err := v.CreateToken(v.ctx, &api.CreateTokenRequest{Role: role, Uses: 1, Ttl: durationpb.New(time.Hour)})
	return result{Output: "holdco " + role + " join " + made.GetToken()}, err
}
