package image

import (
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strings"
)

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
