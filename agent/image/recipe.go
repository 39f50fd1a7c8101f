package image

import (
	"io/fs"
	"slices"
	"strings"

	"holdco/deploy/images"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

type recipe struct {
	// Suite is a Debian release's code name.
	Suite string `yaml:"suite"`
	// Kernel is a metapackage that depends on one kernel.
	Kernel   string   `yaml:"kernel"`
	Packages []string `yaml:"packages"`
	// Conda lists packages of conda-forge, which go to /opt/conda. NPM's are installed with the Node from there.
	Conda []string `yaml:"conda"`
	NPM   []string `yaml:"npm"`
	// Downloads go to /usr/local/bin, under their own names.
	Downloads []download `yaml:"downloads"`
	// Links maps a name in /usr/local/bin to a program.
	Links map[string]string `yaml:"links"`
}

// download is a program that is fetched by URL, because no package has it.
type download struct {
	URL string `yaml:"url"`
	// Checksums is the URL of the publisher's list of checksums, in the format of sha256sum.
	Checksums string `yaml:"checksums"`
}

// Recipes returns the names that Build takes.
func Recipes() []string {
	names, _ := fs.Glob(images.Recipes, "*.yaml") // fails only on a bad pattern
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	return names
}

func loadRecipe(name string) (*recipe, error) {
	if !slices.Contains(Recipes(), name) {
		return nil, usageerror.Errorf("there is no image recipe %.100q; choose from: %s", name, strings.Join(Recipes(), ", "))
	}
	data, err := images.Recipes.ReadFile(name + ".yaml")
	if err != nil {
		return nil, err
	}
	var r recipe
	if _, err := yamlfile.Parse(name+".yaml", data, &r); err != nil {
		return nil, err
	}
	return &r, nil
}
