package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
)

// CheckProfile returns a *yamlfile.FieldError for the first fault in p. Zero values mean "default".
func CheckProfile(p *api.Profile) error {
	const maxPids = 1 << 22 // Linux's own limit
	limits := &api.Resources{Cpus: p.GetCpus(), Memory: p.GetMemory(), Disk: p.GetDisk()}
	// All of these checks run, since each is cheap and changes nothing. The first error is the one that is reported.
	if err := cmp.Or(
		checkName("name", p.GetName()),
		checkName("image", p.GetImage()),
		yamlfile.OneOf("isolation", cmp.Or(p.GetIsolation(), "vm"), "vm", "gvisor", "namespace"),
		yamlfile.OneOf("placement", cmp.Or(p.GetPlacement(), "spread"), "spread", "pack"),
		CheckLabels("host_labels", p.GetHostLabels()),
		checkCapabilities(p),
		checkShellTimeout(p.GetShellTimeoutSeconds()),
		checkResources(limits),
		yamlfile.Under("reserve", cmp.Or(checkResources(p.GetReserve()), checkReserve(p.GetReserve(), limits))),
	); err != nil {
		return err
	}
	if p.GetPids() < 0 || p.GetPids() > maxPids {
		return yamlfile.Fieldf("pids", "must be from 1 to %d", maxPids)
	}
	if len(p.GetPermit()) > maxList {
		return yamlfile.Fieldf("permit", "has more than %d entries", maxList)
	}
	for i, permit := range p.GetPermit() {
		if err := yamlfile.OneOf(fmt.Sprint("permit.", i), permit, "operator-shell", "model-shell", "workspace-exec", "root", "containers"); err != nil {
			return err
		}
		if permit == "containers" && !slices.Contains(p.GetPermit(), "root") {
			return yamlfile.Fieldf(fmt.Sprint("permit.", i), "only a sandbox's root runs containers; permit root too")
		}
		if permit == "containers" && p.GetIsolation() == "namespace" && p.GetDisk() > 0 {
			return yamlfile.Fieldf("disk", "in a namespace, containers keep their files in memory; set memory instead")
		}
	}
	if len(p.GetModels()) > maxList {
		return yamlfile.Fieldf("models", "has more than %d entries", maxList)
	}
	for i, model := range p.GetModels() {
		if err := checkModel(model); err != nil {
			return yamlfile.Fieldf(fmt.Sprint("models.", i), "%v", err)
		}
	}
	return CheckRules(p.GetRules())
}

func checkShellTimeout(seconds int64) error {
	if seconds < 0 || seconds > 3600 {
		return yamlfile.Fieldf("shell_timeout", "must be from 1s to 1h")
	}
	return nil
}

func checkModel(s string) error {
	if strings.Contains(s, "/") {
		return fmt.Errorf("%s is not a server's name; give HOST or HOST:PORT, with no scheme, path or range", yamlfile.Quote(s))
	}
	host, ports, err := parseNet(s)
	if err == nil && (host == hostPattern{} || strings.ContainsAny(s[strings.LastIndexByte(s, ':')+1:], "*-") && len(ports) == 1) {
		return fmt.Errorf("%s covers too much; give HOST for all its ports, or HOST:PORT for one", yamlfile.Quote(s))
	}
	return err
}

var profileName = lazyre.New(`^([A-Za-z0-9][A-Za-z0-9._-]{0,62})?$`)

func checkName(key, name string) error {
	if !profileName.MatchString(name) {
		return yamlfile.Fieldf(key, `%s is not a name; use up to 63 letters, digits, ".", "_" and "-", starting with a letter or a digit`, yamlfile.Quote(name))
	}
	return nil
}

func checkResources(r *api.Resources) error {
	const minCPUs, maxCPUs = 0.01, 4096
	if cpus := r.GetCpus(); cpus == 0 || cpus >= minCPUs && cpus <= maxCPUs {
		return cmp.Or(checkSize("memory", r.GetMemory()), checkSize("disk", r.GetDisk()))
	}
	return yamlfile.Fieldf("cpus", "must be from %v to %d", minCPUs, maxCPUs)
}

func checkSize(key string, size int64) error {
	switch {
	case size != 0 && size < humanize.MByte:
		return yamlfile.Fieldf(key, "%d bytes is less than 1MB; give a unit, like 512MiB", size)
	case size > humanize.PiByte:
		return yamlfile.Fieldf(key, "is more than the limit of 1PiB")
	}
	return nil
}

func checkReserve(reserve, limits *api.Resources) error {
	over := func(key string, reserved, limit float64) error {
		if limit > 0 && reserved > limit {
			return yamlfile.Fieldf(key, "is more than the profile's %s limit; lower it, or raise the limit", key)
		}
		return nil
	}
	return cmp.Or(
		over("cpus", reserve.GetCpus(), limits.Cpus),
		over("memory", float64(reserve.GetMemory()), float64(limits.Memory)),
		over("disk", float64(reserve.GetDisk()), float64(limits.Disk)),
	)
}

// capabilities maps the Linux capabilities that a profile may name to their numbers. Each affects only the sandbox's own files,
// processes and ports.
var capabilities = map[string]uintptr{
	"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7, "NET_BIND_SERVICE": 10,
}

// Capabilities returns the numbers of the capabilities that a checked profile names.
func Capabilities(p *api.Profile) []uintptr {
	var numbers []uintptr
	for _, name := range p.GetCapabilities() {
		if number, ok := capabilities[name]; ok && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func checkCapabilities(p *api.Profile) error {
	if len(p.GetCapabilities()) > maxList {
		return yamlfile.Fieldf("capabilities", "has more than %d entries", maxList)
	}
	for i, name := range p.GetCapabilities() {
		key := fmt.Sprint("capabilities.", i)
		if err := yamlfile.OneOf(key, name, slices.Sorted(maps.Keys(capabilities))...); err != nil {
			return err
		}
		if name == "SETUID" && !slices.Contains(p.GetPermit(), "root") {
			return yamlfile.Fieldf(key, "SETUID lets any command become root; list root under permit too, or leave it out")
		}
	}
	return nil
}

const maxLabels = 64

var (
	labelKey   = lazyre.New(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$`)
	labelValue = lazyre.New(`^[[:print:]]{0,255}$`)
)

// CheckLabels returns a *yamlfile.FieldError, at key, for the first fault in a host's labels.
func CheckLabels(key string, labels map[string]string) error {
	if len(labels) > maxLabels {
		return yamlfile.Fieldf(key, "a host has at most %d labels", maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if !labelKey.MatchString(name) || !labelValue.MatchString(labels[name]) {
			return yamlfile.Fieldf(key, "%s is no valid label; a key has up to 63 letters, digits and ._/-, and a value up to 255 ASCII characters", yamlfile.Quote(name))
		}
	}
	return nil
}
