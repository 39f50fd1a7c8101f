package kubegateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

type object = unstructured.Unstructured

// kind is a kind of Kubernetes object, with the group, version and resource under which the API serves it.
type kind struct {
	name, group, version, resource string
}

var (
	serviceAccounts = kind{"ServiceAccount", "", "v1", "serviceaccounts"}
	configMaps      = kind{"ConfigMap", "", "v1", "configmaps"}
	services        = kind{"Service", "", "v1", "services"}
	pods            = kind{"Pod", "", "v1", "pods"}
	roleBindings    = kind{"RoleBinding", "rbac.authorization.k8s.io", "v1", "rolebindings"}
	accessReviews   = kind{"SubjectAccessReview", "authorization.k8s.io", "v1", "subjectaccessreviews"}

	// workloadKinds lists the kinds that run pods. A kind comes before the kinds that it can own.
	workloadKinds = []kind{
		{"CronJob", "batch", "v1", "cronjobs"}, {"Job", "batch", "v1", "jobs"},
		{"Deployment", "apps", "v1", "deployments"}, {"StatefulSet", "apps", "v1", "statefulsets"}, {"DaemonSet", "apps", "v1", "daemonsets"},
		{"ReplicaSet", "apps", "v1", "replicasets"}, {"ReplicationController", "", "v1", "replicationcontrollers"}, pods,
	}
	// firmKinds are the kinds that a snapshot or a release may hold, in the order in which they are applied.
	firmKinds = slices.Concat([]kind{serviceAccounts, configMaps, {"Secret", "", "v1", "secrets"}, services}, workloadKinds)
)

func (k kind) in(client dynamic.Interface, namespace string) dynamic.ResourceInterface {
	return client.Resource(schema.GroupVersionResource{Group: k.group, Version: k.version, Resource: k.resource}).Namespace(namespace)
}

// object returns a new object of this kind. fields holds its content, apart from its kind and name.
func (k kind) object(namespace, name string, fields map[string]any) *object {
	o := &object{Object: fields}
	o.SetGroupVersionKind(schema.GroupVersionKind{Group: k.group, Version: k.version, Kind: k.name})
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}

func (k kind) has(o *object) bool {
	return o.GetKind() == k.name && o.GroupVersionKind().Group == k.group
}

func kindIndex(o *object, kinds []kind) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return k.has(o) })
}

func describe(o *object) string { return fmt.Sprintf("%.63s %.253s", o.GetKind(), o.GetName()) }

// apply does a server-side apply. It uses kubectl's field manager, so that a worker's later `kubectl apply` meets no conflict.
func apply(ctx context.Context, client dynamic.Interface, kinds []kind, o *object, dryRun ...string) error {
	i := kindIndex(o, kinds)
	if i < 0 {
		return fmt.Errorf("%s is of no kind that is known here", describe(o))
	}
	_, err := kinds[i].in(client, o.GetNamespace()).Apply(ctx, o.GetName(), o, meta.ApplyOptions{FieldManager: "kubectl", Force: true, DryRun: dryRun})
	if err != nil {
		return fmt.Errorf("%s: %w", describe(o), err)
	}
	return nil
}

// remove deletes an object. It is no error if the object is already gone.
func remove(ctx context.Context, from dynamic.ResourceInterface, name string) error {
	err := from.Delete(ctx, name, meta.DeleteOptions{GracePeriodSeconds: new(int64(1)), PropagationPolicy: new(meta.DeletePropagationBackground)})
	if kerrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *kubeNode) list(ctx context.Context, namespace string, kinds []kind, selector string) (all []*object, err error) {
	for _, k := range kinds {
		list, err := k.in(c.objects, namespace).List(ctx, meta.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", k.resource, err)
		}
		for i := range list.Items {
			all = append(all, &list.Items[i])
		}
	}
	return all, nil
}

// decode reads the documents of a YAML or JSON file, and the items of those that are lists.
func decode(r io.Reader) (all []*object, err error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(r, 4096); ; {
		o := &object{}
		switch err := decoder.Decode(&o.Object); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, err
		case o.IsList():
			list, err := o.ToList()
			if err != nil {
				return nil, err
			}
			for i := range list.Items {
				all = append(all, &list.Items[i])
			}
		case len(o.Object) > 0:
			all = append(all, o)
		}
	}
}

// stringField returns a field that is a string, or "".
func stringField(o *object, path ...string) string {
	s, _, _ := unstructured.NestedString(o.Object, path...)
	return s
}

// wipeProd removes prod's workloads, and returns once their pods are gone. Services, ConfigMaps, Secrets and ServiceAccounts stay.
func (c *kubeNode) wipeProd(ctx context.Context) (err error) {
	var removed []*object // After the loop this holds the deleted pods, which are the last of workloadKinds.
	for _, k := range workloadKinds {
		if removed, err = c.list(ctx, prod, []kind{k}, ""); err != nil {
			return err
		}
		for _, o := range removed {
			from := k.in(c.objects, prod)
			// Clear any finalizers first. They could block the deletion for ever, and the object's pods would then keep running.
			if len(o.GetFinalizers()) > 0 {
				_, _ = from.Patch(ctx, o.GetName(), "application/merge-patch+json", []byte(`{"metadata": {"finalizers": null}}`), meta.PatchOptions{})
			}
			if err := remove(ctx, from, o.GetName()); err != nil {
				return err
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return retry(ctx, func() error {
		left, err := c.list(ctx, prod, []kind{pods}, "")
		for _, pod := range left {
			if slices.ContainsFunc(removed, func(o *object) bool { return o.GetUID() == pod.GetUID() }) {
				return fmt.Errorf("%s is still there", describe(pod))
			}
		}
		return err
	})
}
