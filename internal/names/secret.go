package names

import (
	"errors"

	"holdco/internal/lazyre"
)

var validSecret = lazyre.New(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// CheckSecret checks the name of a secret, which may be spelled like the variable that holds it. Its
// error doesn't quote the name, in case that is a key given in the wrong place.
func CheckSecret(name string) error {
	if validSecret.MatchString(name) {
		return nil
	}
	return errors.New(`a secret's name has up to 63 letters, digits, ".", "_" and "-", such as "anthropic"; the value goes on standard input`)
}
