package image

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// kernelHook unpacks the kernel's package without installing it, which would bring in udev and an
// initramfs builder that no guest uses. mmdebstrap runs it with the new root as $1.
const kernelHook = `set -eu
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
cd "$1/tmp"
apt-get -qq download "$(apt-cache depends "$HOLDCO_KERNEL" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')"
dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --keep-directory-symlink -C "$1"
rm linux-image-*.deb
chroot "$1" depmod "$(ls "$1/lib/modules")"`

// bootstrap writes a Debian system, with its kernel in /boot, to a tar file.
func bootstrap(ctx context.Context, r *recipe, tree string, progress io.Writer) error {
	out, err := os.Create(tree)
	if err != nil {
		return err
	}
	defer out.Close()
	args := []string{
		"--variant=apt", "--format=tar", "--include=" + strings.Join(r.Packages, ","),
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=path-exclude=/usr/share/info/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"--customize-hook=" + kernelHook,
	}
	hooks, lists := r.extras()
	args = slices.Concat(args, hooks, []string{r.Suite, "-"})
	targets := outputOf(ctx, "apt-get", "indextargets", "--format", "$(ORIGIN) $(CODENAME) $(REPO_URI)", "Created-By: Packages")
	cmd := exec.CommandContext(ctx, "mmdebstrap", append(args, debianSources(targets, r.Suite)...)...)
	// Pass apt's proxies in the environment, where the user's own settings override them. An apt option would stay in the image.
	cmd.Env = slices.Concat(aptProxies(ctx), os.Environ(), lists, []string{"HOLDCO_KERNEL=" + r.Kernel})
	cmd.Stdout = out
	if err := run(ctx, cmd, progress); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return fmt.Errorf("%w\nA build needs a Debian mirror within reach, debian-archive-keyring, and either root or "+
			"a range for this user in /etc/subuid and /etc/subgid", err)
	}
	return out.Close()
}

// debianSources picks the mirrors that this machine uses for a Debian suite, from lines of "ORIGIN CODENAME URI". If it finds
// none, mmdebstrap uses Debian's default mirror.
func debianSources(targets, suite string) []string {
	var sources []string
	hasSuite := false
	for line := range strings.Lines(targets) {
		f := strings.Fields(line)
		if len(f) != 3 || f[0] != "Debian" || !slices.Contains([]string{suite, suite + "-updates", suite + "-security"}, f[1]) {
			continue
		}
		uri, err := url.Parse(f[2])
		if err != nil || (uri.Scheme != "http" && uri.Scheme != "https") {
			continue
		}
		uri.User = nil // Drop any password, since guests can read the image's sources.list.
		if source := fmt.Sprintf("deb %s %s main", uri, f[1]); !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
		hasSuite = hasSuite || f[1] == suite
	}
	if !hasSuite {
		return nil
	}
	return sources
}

func aptProxies(ctx context.Context) []string {
	var env []string
	for _, scheme := range []string{"http", "https"} {
		key := "Acquire::" + scheme + "::Proxy"
		for line := range strings.Lines(outputOf(ctx, "apt-config", "dump", "--format", "%f %v%n", key)) {
			if proxy, ok := strings.CutPrefix(strings.TrimSpace(line), key+" "); ok && strings.Contains(proxy, "://") {
				env = append(env, scheme+"_proxy="+proxy)
			}
		}
	}
	return env
}

// outputOf returns what a program prints, or nothing on a host where it is missing or fails.
func outputOf(ctx context.Context, name string, args ...string) string {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if err != nil {
		return ""
	}
	return string(out)
}
