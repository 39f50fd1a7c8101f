package kubegateway

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	snapshotFormat = 1
	// maxNamespaceBytes is the most JSON that a snapshot holds for one namespace. The limit is per namespace, so
	// dev can't crowd out prod.
	maxNamespaceBytes = 48 << 20
)

// snapshotFile is a Kubernetes snapshot: the firm's objects, which a replacement node is given. It is stored as gzipped JSON.
type snapshotFile struct {
	Format  int               `json:"format"`
	Objects []json.RawMessage `json:"objects"`
}

// snapshot encodes the objects that workers made in prod and dev. If it has to leave dev out, unsaved says why.
func (c *kubeNode) snapshot(ctx context.Context) (data []byte, unsaved string, err error) {
	saved := snapshotFile{Format: snapshotFormat}
	if saved.Objects, err = c.savedObjects(ctx, prod); err != nil {
		return nil, "", err
	}
	if more, err := c.savedObjects(ctx, dev); err != nil {
		// Leave dev out only if the node still answers. If it has died, fail instead, so that the last complete snapshot is the
		// one restored.
		if _, gone := c.list(ctx, accountsNamespace, []kind{configMaps}, preparedMark); gone != nil {
			return nil, "", err
		}
		unsaved = err.Error()
	} else {
		saved.Objects = append(saved.Objects, more...)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(saved); err != nil {
		return nil, "", err
	}
	err = w.Close()
	return packed.Bytes(), unsaved, err
}

func (c *kubeNode) savedObjects(ctx context.Context, namespace string) (all []json.RawMessage, err error) {
	size := 0
	for _, k := range firmKinds {
		objects, err := c.list(ctx, namespace, []kind{k}, "")
		if err != nil {
			return nil, fmt.Errorf("in %s, %w", namespace, err)
		}
		for _, o := range slices.DeleteFunc(objects, skipInSnapshot) {
			data, err := json.Marshal(portable(o).Object)
			if err != nil {
				return nil, err
			}
			if size += len(data); size > maxNamespaceBytes {
				return nil, fmt.Errorf("the objects in %s take more than %d MiB", namespace, maxNamespaceBytes>>20)
			}
			all = append(all, data)
		}
	}
	return all, nil
}

// skipInSnapshot reports whether to leave an object out of a snapshot: a new node would create it anyway, or must not run it again.
func skipInSnapshot(o *object) bool {
	switch {
	case meta.GetControllerOf(o) != nil, o.GetDeletionTimestamp() != nil:
		return true
	case pods.has(o):
		return slices.Contains([]string{"Succeeded", "Failed"}, stringField(o, "status", "phase"))
	case o.GetKind() == "Job":
		_, ended := jobEnd(o)
		return ended
	}
	return configMaps.has(o) && o.GetName() == "kube-root-ca.crt" || serviceAccounts.has(o) && o.GetName() == "default" ||
		stringField(o, "type") == "kubernetes.io/service-account-token"
}

// portable strips an object of the fields that this node has assigned, and that another node would reject.
func portable(o *object) *object {
	drop := func(paths ...string) {
		for _, path := range paths {
			unstructured.RemoveNestedField(o.Object, strings.Split(path, " ")...)
		}
	}
	drop("status", "metadata uid", "metadata resourceVersion", "metadata generation", "metadata creationTimestamp", "metadata managedFields",
		"metadata ownerReferences", "metadata finalizers", "metadata annotations deployment.kubernetes.io/revision")
	switch {
	case services.has(o) && stringField(o, "spec", "clusterIP") != "None":
		drop("spec clusterIP", "spec clusterIPs")
	case pods.has(o):
		drop("spec nodeName", "spec ephemeralContainers")
	case o.GetKind() == "Job":
		if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); !manual {
			drop("spec selector", "spec template metadata labels controller-uid", "spec template metadata labels batch.kubernetes.io/controller-uid")
		}
	}
	return o
}

// restore applies a snapshot, and returns the reason for each object that the API server refused. It is safe to repeat.
func (c *kubeNode) restore(ctx context.Context, data []byte) (refused []string, err error) {
	var saved snapshotFile
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, 3*maxNamespaceBytes)).Decode(&saved)
	}
	if err != nil {
		return nil, err
	}
	if saved.Format != snapshotFormat {
		return nil, fmt.Errorf("it is of format %d, and this release reads format %d; upgrade this host", saved.Format, snapshotFormat)
	}
	for _, data := range saved.Objects {
		o := &object{}
		if err := o.UnmarshalJSON(data); err != nil {
			return nil, err
		}
		if err := apply(ctx, c.objects, firmKinds, o); isPermanent(err) {
			refused = append(refused, "in "+o.GetNamespace()+", "+err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// isPermanent reports whether the API server rejected the request itself, so that repeating it is no use.
func isPermanent(err error) bool {
	// The API server reports a manifest that doesn't fit its kind's schema as an internal error, so only the text shows it.
	return kerrors.IsInvalid(err) || kerrors.IsForbidden(err) || kerrors.IsBadRequest(err) || kerrors.IsNotFound(err) ||
		kerrors.IsRequestEntityTooLargeError(err) || err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}
