package kubegateway

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/transport"

	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

const (
	// releasedLabel marks the objects that a release applied, and that a later release may therefore remove.
	releasedLabel = "holdco/released"
	// releaseAnnotation goes on pod templates, so that each release starts new pods, which read their ConfigMaps anew.
	releaseAnnotation = "holdco/release"

	maxReleaseSize    = 16 << 20
	maxReleaseObjects = 200
	// A manifest file of up to maxPlainSize bytes that has no YAML alias is cheap to decode, so its expanded size is not measured.
	maxPlainSize = 16 << 10
)

// applyRelease applies the zip of a release's deploy/ folder to prod, and removes the objects that only earlier releases had.
// Workers wrote the zip, so it is applied with no more rights than a worker with admin has. If it is faulty, problem says how.
func (c *kubeNode) applyRelease(ctx context.Context, release string, archive []byte) (problem string, err error) {
	objects, fault := readRelease(release, archive)
	if fault != nil {
		return fault.Error(), nil //nolint:nilerr // The fault is in the release, so it is returned as problem.
	}
	token, err := c.token(ctx, pipelineAccount)
	if err != nil {
		return "", err
	}
	pipeline, err := dynamicClient(&http.Client{Transport: transport.NewBearerAuthRoundTripper(token, limitedTransport{c.anonymous}), Timeout: callTimeout})
	if err != nil {
		return "", err
	}
	// A dry run comes first, so that a release with a bad manifest changes nothing.
	for _, dryRun := range [][]string{{meta.DryRunAll}, nil} {
		for _, o := range objects {
			if err := apply(ctx, pipeline, firmKinds, o, dryRun...); isPermanent(err) {
				return err.Error(), nil
			} else if err != nil {
				return "", err
			}
		}
	}
	earlier, err := c.list(ctx, prod, firmKinds, releasedLabel)
	for _, old := range earlier {
		if meta.GetControllerOf(old) == nil && !slices.ContainsFunc(objects, func(o *object) bool { return describe(o) == describe(old) }) {
			err = errors.Join(err, remove(ctx, firmKinds[kindIndex(old, firmKinds)].in(pipeline, prod), old.GetName()))
		}
	}
	return "", err
}

// readRelease returns the objects of the manifests in a zip, and a ConfigMap for each of its folders, in the order to apply them.
func readRelease(release string, archive []byte) ([]*object, error) {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, fmt.Errorf("deploy/ can't be read: %w", err)
	}
	var objects []*object
	var size uint64
	var weight int
	folders := map[string]*object{}
	for _, file := range files.File {
		if !file.Mode().IsRegular() {
			continue
		}
		if size += min(file.UncompressedSize64, maxReleaseSize+1); size > maxReleaseSize {
			return nil, fmt.Errorf("deploy/ is larger than the limit of %d MiB", maxReleaseSize>>20)
		}
		content, err := fs.ReadFile(files, file.Name)
		var found []*object
		switch folder, name, below := strings.Cut(file.Name, "/"); {
		case err != nil:
		case strings.Contains(name, "/"):
			err = errors.New("a ConfigMap has no folders; move the file up, or pack the folder as a tar")
		case below:
			if folders[folder] == nil {
				folders[folder] = configMaps.object(prod, folder, nil)
				found = []*object{folders[folder]}
			}
			err = addFile(folders[folder], name, content)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name))):
			content = bytes.TrimPrefix(content, []byte("\uFEFF"))
			if weight, err = addExpandedSize(weight, content); err == nil {
				found, err = decode(bytes.NewReader(content))
			}
		}
		for _, o := range found {
			if err == nil {
				err = forProd(o, release)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("deploy/%.200s: %w", file.Name, err)
		}
		if objects = append(objects, found...); len(objects) > maxReleaseObjects {
			return nil, fmt.Errorf("deploy/ has more than the limit of %d objects", maxReleaseObjects)
		}
	}
	if len(objects) == len(folders) {
		return nil, errors.New("deploy/ has no manifest; they are its .yaml, .yml and .json files")
	}
	slices.SortStableFunc(objects, func(a, b *object) int { return kindIndex(a, firmKinds) - kindIndex(b, firmKinds) })
	return objects, nil
}

// addExpandedSize adds to sum the size of a file of manifests with its YAML aliases expanded. That size must be limited, because
// Kubernetes' decoder expands aliases of any size, in the agent's memory.
func addExpandedSize(sum int, content []byte) (int, error) {
	if len(content) <= maxPlainSize && !bytes.ContainsRune(content, '*') {
		return sum + len(content), nil
	}
	for documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return sum, nil
		} else if err != nil {
			return 0, err
		}
		weight, err := yamlfile.Weigh(document)
		if err != nil {
			return 0, err
		}
		if sum += weight; sum > maxReleaseSize {
			return 0, fmt.Errorf("with their aliases written out, the manifests are larger than the limit of %d MiB", maxReleaseSize>>20)
		}
	}
}

func addFile(configMap *object, name string, content []byte) error {
	if utf8.Valid(content) {
		return unstructured.SetNestedField(configMap.Object, string(content), "data", name)
	}
	return unstructured.SetNestedField(configMap.Object, base64.StdEncoding.EncodeToString(content), "binaryData", name)
}

// forProd checks an object of a release, puts it in prod, and adds releasedLabel and releaseAnnotation.
func forProd(o *object, release string) error {
	switch {
	case kindIndex(o, firmKinds) < 0:
		known := lists.Map(firmKinds, func(k kind) string { return k.name })
		return fmt.Errorf("a release can't hold the kind %.63q of %.63q; use one of %s", o.GetKind(), o.GetAPIVersion(), strings.Join(known, ", "))
	case len(validation.IsDNS1123Subdomain(o.GetName())) > 0:
		return fmt.Errorf("a %s can't be named %.80q; use lowercase letters, digits and hyphens", o.GetKind(), o.GetName())
	case o.GetNamespace() != "" && o.GetNamespace() != prod:
		return fmt.Errorf("%s names the namespace %.63q; a release goes to prod, so leave that out", describe(o), o.GetNamespace())
	}
	o.SetNamespace(prod)
	err := setNested(o, "true", "metadata", "labels", releasedLabel)
	if err == nil && o.GroupVersionKind().Group == "apps" {
		err = setNested(o, release, "spec", "template", "metadata", "annotations", releaseAnnotation)
	}
	return err
}

// setNested sets a nested field, even if the manifest left the map that holds it empty, which YAML reads as null.
func setNested(o *object, value string, path ...string) error {
	parent := path[:len(path)-1]
	if present, _, _ := unstructured.NestedFieldNoCopy(o.Object, parent...); present == nil {
		unstructured.RemoveNestedField(o.Object, parent...)
	}
	return unstructured.SetNestedField(o.Object, value, path...)
}
