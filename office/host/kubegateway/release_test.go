package kubegateway

import (
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func zipOf(t *testing.T, files map[string]string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := w.Create(name)
		if err == nil {
			_, err = file.Write([]byte(files[name]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: site\n  labels:\nspec: {replicas: 2}\n"

func TestReleaseIsReadInOrder(t *testing.T) {
	objects, err := readRelease("release-1@abc", zipOf(t, map[string]string{
		"a.YAML":       "\uFEFF---\r\n# nothing\r\n---\r\n" + strings.ReplaceAll(deployment, "\n", "\r\n"),
		"b.json":       `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "site", "namespace": "prod"}}]}`,
		"README.md":    "Not: [a manifest",
		"code/app.py":  "print(1)",
		"code/app.png": "\xff",
	}))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, fmt.Sprint(describe(o), " ", o.GetNamespace(), " ", o.GetLabels()[releasedLabel], " ",
			stringField(o, "data", "app.py"), stringField(o, "binaryData", "app.png"), stringField(o, "spec", "template", "metadata", "annotations", releaseAnnotation)))
	}
	if want := []string{"ConfigMap code prod true print(1)/w==", "Service site prod true ", "Deployment site prod true release-1@abc"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaultyReleaseSaysWhy(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has no manifest":             {"code/app.py": ""},
		"deploy/a.yaml: error":        {"a.yaml": "a: [b"},
		`the kind "RoleBinding"`:      {"a.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: mine}}"},
		`names the namespace "dev"`:   {"a.yaml": strings.Replace(deployment, "labels:", "namespace: dev", 1)},
		`can't be named "../secrets"`: {"a.yaml": strings.Replace(deployment, "site", "../secrets", 1)},
		"has no folders":              {"a.yaml": deployment, "code/lib/a.py": ""},
		"8 MiB of text":               {"a.yaml": deployment + "x: [&a " + strings.Repeat("a", 10_000) + strings.Repeat(", *a", 1000) + "]"},
		"aliases written out":         {"a.yaml": strings.Repeat(deployment+"x: [&a "+strings.Repeat("a", 10_000)+strings.Repeat(", *a", 500)+"]\n---\n", 4)},
		"limit of 200 objects":        {"a.yaml": strings.Repeat(deployment+"---\n", 201)},
		"limit of 16 MiB":             {"a.yaml": deployment, "code/big": strings.Repeat("0", maxReleaseSize)},
	} {
		if _, err := readRelease("release-1@abc", zipOf(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
