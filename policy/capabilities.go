package policy

import (
	"fmt"
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/yamlfile"
)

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
