// Package names checks the names that users give to nodes, sandboxes, images and secrets. A name is
// one lowercase DNS label, so it is safe as it stands in a path, a URL, a certificate and a terminal.
package names

import (
	"fmt"
	"strings"

	"holdco/internal/lazyre"
)

var (
	valid   = lazyre.New(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	invalid = lazyre.New(`[^a-z0-9]+`)
)

// Check says what is wrong with name as the name of a thing of this kind.
func Check(kind, name string) error {
	if valid.MatchString(name) {
		return nil
	}
	return fmt.Errorf("%.80q is no valid %s name; use 1 to 63 lowercase letters, digits and inner hyphens, such as %q",
		name, kind, From(name, "my-"+kind))
}

// From makes a name out of any text, or returns fallback if the text has nothing to use.
func From(text, fallback string) string {
	name := invalid().ReplaceAllString(strings.ToLower(text), "-")
	if name = strings.Trim(name[:min(len(name), 63)], "-"); name != "" {
		return name
	}
	return fallback
}
