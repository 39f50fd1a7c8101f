package ui

import (
	"google.golang.org/grpc/status"

	"holdco/api"
)

// productionPage shows a firm's releases and Kubernetes workloads. If Kubernetes can't be queried, it shows the reason instead of
// the workloads.
func productionPage(v *visit) (pageData, error) {
	releases, err := v.PageSteps(v.ctx, &api.PageStepsRequest{Name: v.Firm.GetName(), Kinds: []string{"release"}, Before: uint64(v.number("before"))})
	if err != nil {
		return nil, err
	}
	f := pageData{"Releases": releases.GetSteps(), "Pager": v.byCursor("before", releases.GetNext())}
	if v.Firm.GetProduction() != "kubernetes" {
		return f, nil
	}
	list, err := v.ListWorkloads(v.ctx, v.name())
	f["Cluster"], f["NoCluster"], v.Poll = err == nil, status.Convert(err).Message(), true
	byNamespace := map[string][]*api.Workload{}
	for _, w := range list.GetWorkloads() {
		byNamespace[w.GetNamespace()] = append(byNamespace[w.GetNamespace()], w)
	}
	f["Workloads"] = byNamespace
	if pod := v.Query("pod"); pod != "" {
		log, err := v.GetPodLog(v.ctx, &api.PodLogRequest{Name: v.Firm.GetName(), Namespace: v.Query("namespace"), Pod: pod, Container: v.Query("container")})
		f["Log"], f["NoLog"] = log.GetText(), status.Convert(err).Message()
	}
	return f, nil
}
