package foreman

import (
	"slices"
	"strings"

	"holdco/office/guestcmd"
)

// describeInstalled turns the output of guestcmd.Installed into a section of the system prompt. The output is untrusted, so
// only well-known names are taken from it.
func describeInstalled(output string) string {
	found := strings.Fields(output)
	var have, lack []string
	for _, name := range guestcmd.WellKnownPrograms {
		if slices.Contains(found, name) {
			have = append(have, name)
		} else {
			lack = append(lack, name)
		}
	}
	return "\n\n# Your machine\n\nOf the well-known programs, it came with: " + listOrNone(have) + ".\nIt came without: " + listOrNone(lack) + "."
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}
