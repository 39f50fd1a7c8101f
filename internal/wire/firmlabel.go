package wire

import "strings"

// FirmLabel joins a firm's name and id. A host is given the label as a sandbox's firm, and writes it in the sandbox's events. So
// even an agent that knows nothing of ids keeps apart the events of two firms with the same name.
func FirmLabel(name, id string) string {
	if id == "" {
		return name
	}
	return name + "@" + id
}

// SplitFirmLabel undoes FirmLabel.
func SplitFirmLabel(label string) (name, id string) {
	name, id, _ = strings.Cut(label, "@")
	return name, id
}
