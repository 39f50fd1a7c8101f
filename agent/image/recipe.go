package image

import (
	"errors"
	"io/fs"
	"maps"
	"os/exec"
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
	// Conda lists conda-forge packages, which go to /opt/conda. NPM lists npm packages, which the Node in /opt/conda installs.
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

// These are mmdebstrap hooks. Each gets the new root as $1, and its list of things to install in a variable. The installers
// run outside the root, with the host's certificates and proxy, and keep their caches in a temporary folder.
const (
	hookStart = `set -euf
export HOME="$1/tmp/build"
mkdir "$HOME"
trap 'rm -rf "$HOME"' EXIT
`
	condaHook = hookStart + `micromamba create --quiet --yes --no-rc --always-copy --root-prefix "$HOME/mamba" --override-channels \
	--channel conda-forge --prefix "$1/opt/conda" --relocate-prefix /opt/conda $HOLDCO_CONDA >&2
rm -rf "$1/opt/conda/conda-meta/history" "$1/opt/conda/share/man" "$1/opt/conda/share/doc"`
	// No package's install script runs, since it would run on the host.
	npmHook = hookStart + `PATH="$1/opt/conda/bin:$PATH" npm install --global --ignore-scripts --no-audit --no-fund --no-update-notifier \
	--prefix "$1/usr/local" $HOLDCO_NPM >&2`
	downloadsHook = hookStart + `cd "$HOME"
for download in $HOLDCO_DOWNLOADS; do
	url=${download%%|*}
	name=${url##*/}
	curl --fail --silent --show-error --location --output "$name" "$url" --output checksums "${download#*|}"
	awk -v name="$name" '$2 == name' checksums | sha256sum --check --strict >&2
	install -m 755 "$name" "$1/usr/local/bin/"
done`
	linksHook = `set -euf
for link in $HOLDCO_LINKS; do
	chroot "$1" test -x "${link#*=}" || { echo "the recipe links to ${link#*=}, which is no program" >&2; exit 1; }
	ln -sfn "${link#*=}" "$1/usr/local/bin/${link%%=*}"
done`
)

// extras returns the arguments and variables that make mmdebstrap install the recipe's software from outside Debian.
func (r *recipe) extras() (args, env []string) {
	var links, downloads []string
	for _, d := range r.Downloads {
		downloads = append(downloads, d.URL+"|"+d.Checksums)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Links)) {
		links = append(links, name+"="+r.Links[name])
	}
	for _, step := range []struct {
		hook, variable string
		list           []string
	}{{condaHook, "HOLDCO_CONDA", r.Conda}, {npmHook, "HOLDCO_NPM", r.NPM}, {downloadsHook, "HOLDCO_DOWNLOADS", downloads}, {linksHook, "HOLDCO_LINKS", links}} {
		if len(step.list) > 0 {
			args, env = append(args, "--customize-hook="+step.hook), append(env, step.variable+"="+strings.Join(step.list, " "))
		}
	}
	return args, env
}

func (r *recipe) checkInstallers() error {
	if _, err := exec.LookPath("micromamba"); err != nil && len(r.Conda) > 0 {
		return errors.New("this recipe takes packages from conda-forge, and so needs micromamba on PATH; install it, or build the recipe debian")
	}
	return nil
}
