// Package names checks the names that users give to things such as nodes, sandboxes and secrets. It is pure, and is shared by servers,
// hosts and the holdco command. Except for a secret's, a name is one lowercase DNS label, so it needs no escaping in a path, a
// URL, a certificate or a terminal.
package names

import (
	"errors"
	"fmt"
	"strings"

	"holdco/internal/lazyre"
)

var (
	valid       = lazyre.New(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	validSecret = lazyre.New(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	invalid     = lazyre.New(`[^a-z0-9]+`)
)

// Check returns an error if name is not valid. kind, such as "image", is used in the error's text.
func Check(kind, name string) error {
	if valid.MatchString(name) {
		return nil
	}
	return fmt.Errorf("%.80q is no valid %s name; use 1 to 63 lowercase letters, digits and inner hyphens, such as %q",
		name, kind, From(name, "my-"+kind))
}

// CheckSecret checks the name of a secret, which may be spelled like an environment variable. Its error doesn't quote the name,
// in case the user gave the secret's value there by mistake.
func CheckSecret(name string) error {
	if validSecret.MatchString(name) {
		return nil
	}
	return errors.New(`a secret's name has up to 63 letters, digits, ".", "_" and "-", such as "anthropic"; the value goes on standard input`)
}

// From makes a name out of any text, or returns fallback if the text has nothing to use.
func From(text, fallback string) string {
	name := invalid().ReplaceAllString(strings.ToLower(text), "-")
	if name = strings.Trim(name[:min(len(name), 63)], "-"); name != "" {
		return name
	}
	return fallback
}
