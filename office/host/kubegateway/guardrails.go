package kubegateway

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdco/office/guestcmd"
)

//go:embed guardrails.yaml
var guardrails string

var guardrailKinds = []kind{
	{"Namespace", "", "v1", "namespaces"}, {"LimitRange", "", "v1", "limitranges"}, {"ResourceQuota", "", "v1", "resourcequotas"},
	{"NetworkPolicy", "networking.k8s.io", "v1", "networkpolicies"},
	{"ValidatingAdmissionPolicy", "admissionregistration.k8s.io", "v1", "validatingadmissionpolicies"},
	{"ValidatingAdmissionPolicyBinding", "admissionregistration.k8s.io", "v1", "validatingadmissionpolicybindings"},
}

// preparedMark names a ConfigMap that prepare creates last. It tells a restarted agent that the node need not be prepared again.
const preparedMark = "furnished"

// prepare makes a new node ready for workers. It sets up dev and prod, checks that the admission policy is enforced and that a
// pod can run, and calls restore. It does nothing to a prepared node, and retries each step until ctx ends.
func (c *kubeNode) prepare(ctx context.Context, restore func() error) error {
	var marks []*object
	if err := retry(ctx, func() (err error) {
		marks, err = c.list(ctx, accountsNamespace, []kind{configMaps}, preparedMark)
		return err
	}); err != nil || len(marks) > 0 {
		return err
	}
	objects, err := decode(strings.NewReader(strings.Replace(guardrails, "DEV_MEMORY", fmt.Sprint(c.podMemory/3>>20, "Mi"), 1)))
	if err != nil {
		return err
	}
	for _, o := range objects {
		if err := retry(ctx, func() error { return apply(ctx, c.objects, guardrailKinds, o) }); err != nil {
			return fmt.Errorf("setting up dev and prod: %w", err)
		}
	}
	if err := retry(ctx, func() error { return c.checkPolicy(ctx) }); err != nil {
		return fmt.Errorf("the admission policy is not in force: %w", err)
	}
	if err := retry(ctx, func() error { return c.checkPodRuns(ctx) }); err != nil {
		return fmt.Errorf("no pod runs: %w", err)
	}
	mark := configMaps.object(accountsNamespace, preparedMark, nil)
	mark.SetLabels(map[string]string{preparedMark: "true"})
	if err := retry(ctx, func() error { return remove(ctx, pods.in(c.objects, prod), trialPod) }); err != nil {
		return err
	}
	if err := retry(ctx, restore); err != nil {
		return fmt.Errorf("applying the checkpoint: %w", err)
	}
	return retry(ctx, func() error { return apply(ctx, c.objects, firmKinds, mark) })
}

// checkPolicy checks that the API server accepts a valid Service and refuses a forbidden Service. That is needed because an admission
// policy takes effect only some time after it is stored, and a new quota refuses everything at first.
func (c *kubeNode) checkPolicy(ctx context.Context) error {
	try := func(kind string) error {
		service := services.object(dev, "trial", map[string]any{"spec": map[string]any{"type": kind, "ports": []any{map[string]any{"port": int64(80)}}}})
		return apply(ctx, c.objects, firmKinds, service, meta.DryRunAll)
	}
	if err := try("ClusterIP"); err != nil {
		return err
	}
	if err := try("NodePort"); err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy") {
		return errors.Join(errors.New("it did not refuse a NodePort"), err)
	}
	return nil
}

const trialPod = "holdco-trial"

func (c *kubeNode) checkPodRuns(ctx context.Context) error {
	pod, err := pods.in(c.objects, prod).Get(ctx, trialPod, meta.GetOptions{})
	if err != nil {
		pod = pods.object(prod, trialPod, map[string]any{"spec": map[string]any{"restartPolicy": "OnFailure",
			"containers": []any{map[string]any{"name": "trial", "image": guestcmd.KubeImage, "command": []any{"true"}}}}})
		if err := apply(ctx, c.objects, firmKinds, pod); err != nil {
			return err
		}
	}
	if seen := podOf(pod); seen.GetState() != completed {
		why := seen.GetReason()
		// Only a Kubernetes Event says why the container runtime could not start a pod.
		events, _ := c.list(ctx, prod, []kind{{"Event", "", "v1", "events"}}, "")
		for _, event := range events {
			if stringField(event, "type") == "Warning" {
				why = stringField(event, "message")
			}
		}
		return fmt.Errorf("a trial pod is %s: %s", seen.GetState(), why)
	}
	return nil
}
