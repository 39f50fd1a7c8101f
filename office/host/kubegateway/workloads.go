package kubegateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdco/api"
)

// The states of pods and workloads.
const (
	running   = "running"
	starting  = "starting"
	failing   = "failing"
	completed = "completed"
	idle      = "idle"
)

const (
	maxReason    = 500
	defaultLines = 200
	maxLines     = 10_000
	maxPodLog    = 1 << 20
)

// decodeAs decodes an object into T, which names the fields of interest. The API server has checked their types.
func decodeAs[T any](o *object) (fields T) {
	data, _ := json.Marshal(o.Object) // The object was decoded from JSON, so this can't fail.
	_ = json.Unmarshal(data, &fields)
	return fields
}

type (
	condition struct{ Type, Status, Reason, Message string }
	podSpec   struct {
		Containers []struct{ Name, Image string }
	}
	template struct{ Spec podSpec }
)

func (c condition) String() string {
	words := strings.Trim(c.Reason+": "+c.Message, ": ")
	return strings.ToValidUTF8(words[:min(len(words), maxReason)], "")
}

// workloads lists the workloads in dev and prod, each with its pods.
func (c *kubeNode) workloads(ctx context.Context) (*api.ListWorkloadsResponse, error) {
	reply := &api.ListWorkloadsResponse{}
	for _, namespace := range []string{dev, prod} {
		objects, err := c.list(ctx, namespace, workloadKinds, "")
		if err != nil {
			return nil, err
		}
		reply.Workloads = append(reply.Workloads, workloadsOf(objects)...)
	}
	return reply, nil
}

// workloadsOf groups objects into workloads. Each owner must come before the objects that it owns.
func workloadsOf(objects []*object) (all []*api.Workload) {
	belongs := map[types.UID]*api.Workload{}
	for _, o := range objects {
		var w *api.Workload
		if owner := meta.GetControllerOf(o); owner != nil {
			w = belongs[owner.UID]
		}
		if w == nil {
			w = workloadOf(o)
			all = append(all, w)
		}
		belongs[o.GetUID()] = w
		if pods.has(o) {
			w.Pods = append(w.Pods, podOf(o))
		}
	}
	for _, w := range all {
		summarize(w)
	}
	return all
}

func workloadOf(o *object) *api.Workload {
	fields := decodeAs[struct {
		Spec struct {
			podSpec
			Replicas    *int32
			Template    template
			JobTemplate struct{ Spec struct{ Template template } }
		}
		Status struct{ Conditions []condition }
	}](o)
	spec := fields.Spec
	w := &api.Workload{Namespace: o.GetNamespace(), Kind: o.GetKind(), Name: o.GetName(), CreatedAt: timestamppb.New(o.GetCreationTimestamp().Time),
		Wanted: *cmp.Or(spec.Replicas, new(int32(1)))}
	for _, container := range slices.Concat(spec.Containers, spec.Template.Spec.Containers, spec.JobTemplate.Spec.Template.Spec.Containers) {
		w.Images = append(w.Images, container.Image)
	}
	for _, c := range fields.Status.Conditions {
		if c.Type == "ReplicaFailure" && c.Status == "True" {
			w.State, w.Reason = failing, c.String()
		}
	}
	switch end, ended := jobEnd(o); {
	case w.Kind == "CronJob":
		w.Wanted = 0
	case ended && end.Type == "Complete":
		w.State = completed
	case ended:
		w.State, w.Reason = failing, end.String()
	}
	return w
}

// jobEnd returns the condition with which a Job has ended.
func jobEnd(o *object) (condition, bool) {
	for _, c := range decodeAs[struct {
		Status struct{ Conditions []condition }
	}](o).Status.Conditions {
		if o.GetKind() == "Job" && c.Status == "True" && (c.Type == "Complete" || c.Type == "Failed") {
			return c, true
		}
	}
	return condition{}, false
}

// summarize counts a workload's ready pods, and derives its state from its pods unless the state is already set.
func summarize(w *api.Workload) {
	first := map[string]*api.Pod{}
	for _, pod := range w.Pods {
		first[pod.State] = cmp.Or(first[pod.State], pod)
		if pod.State == running {
			w.Ready++
		}
	}
	switch {
	case w.State != "":
	case first[failing] != nil:
		w.State, w.Reason = failing, first[failing].Reason
	case w.Kind == pods.name:
		w.State, w.Reason = w.Pods[0].State, w.Pods[0].Reason
	case w.Ready < w.Wanted:
		w.State, w.Reason = starting, first[starting].GetReason()
	case w.Ready == 0:
		w.State = idle
	default:
		w.State = running
	}
}

func podOf(o *object) *api.Pod {
	type container struct {
		RestartCount int32
		State        struct{ Waiting, Terminated condition }
	}
	fields := decodeAs[struct {
		Spec   podSpec
		Status struct {
			condition
			Phase                                    string
			Conditions                               []condition
			InitContainerStatuses, ContainerStatuses []container
		}
	}](o)
	pod, seen := &api.Pod{Name: o.GetName(), State: starting}, fields.Status
	for _, c := range fields.Spec.Containers {
		pod.Containers = append(pod.Containers, c.Name)
	}
	for _, c := range seen.Conditions {
		if c.Type == "Ready" && c.Status == "True" {
			pod.State = running
		} else if c.Status == "False" {
			pod.Reason = c.String()
		}
	}
	for _, c := range slices.Concat(seen.InitContainerStatuses, seen.ContainerStatuses) {
		pod.Restarts += c.RestartCount
		switch why := cmp.Or(c.State.Waiting, c.State.Terminated); why.Reason {
		case "", "Completed", "PodInitializing":
		case "ContainerCreating":
			pod.Reason = why.String()
		default:
			pod.State, pod.Reason = failing, why.String()
		}
	}
	switch {
	case seen.Phase == "Succeeded":
		pod.State, pod.Reason = completed, ""
	case seen.Phase == "Failed":
		pod.State, pod.Reason = failing, cmp.Or(seen.String(), pod.Reason)
	case pod.State == running:
		pod.Reason = ""
	}
	return pod
}

// podLog returns the end of a container's output. Its errors have a gRPC code.
func (c *kubeNode) podLog(ctx context.Context, r *api.PodLogRequest) (*api.PodLog, error) {
	switch {
	case r.GetNamespace() != dev && r.GetNamespace() != prod:
		return nil, status.Errorf(codes.InvalidArgument, "%.80q is not one of the firm's namespaces; give dev or prod", r.GetNamespace())
	case len(validation.IsDNS1123Subdomain(r.GetPod())) > 0:
		return nil, status.Errorf(codes.InvalidArgument, "%.80q can't be a pod's name; the firm's workloads list their pods", r.GetPod())
	case r.GetLines() < 0 || r.GetLines() > maxLines:
		return nil, status.Errorf(codes.InvalidArgument, "lines is from 1 to %d", maxLines)
	}
	query := url.Values{"container": {r.GetContainer()}, "previous": {fmt.Sprint(r.GetPrevious())}, "tailLines": {fmt.Sprint(cmp.Or(r.GetLines(), defaultLines))}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, apiURL+"/api/v1/namespaces/"+r.GetNamespace()+"/pods/"+r.GetPod()+"/log?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	response, err := c.admin.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return &api.PodLog{Text: strings.ToValidUTF8(string(body[max(0, len(body)-maxPodLog):]), "?")}, nil
	}
	code, refusal := codes.FailedPrecondition, condition{}
	_ = json.Unmarshal(body, &refusal) // If the body is not JSON, the HTTP status is reported.
	if response.StatusCode == http.StatusNotFound {
		code = codes.NotFound
	}
	return nil, status.Error(code, cmp.Or(refusal.String(), response.Status))
}
