package wire

import "strings"

// FirmLabel is what a host is told is a sandbox's firm, and so what it writes in that sandbox's events. The id rides
// with the name, so that an agent of any release keeps apart the events of two firms of one name.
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
