// Package usageerror marks the errors that are the user's mistake, for which the holdco command exits with status 2. It runs in
// that command, on a user's machine and on nodes.
package usageerror

import "fmt"

// Error reports a flag, an argument or a value that is invalid.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Errorf is like fmt.Errorf, but returns an Error.
func Errorf(format string, a ...any) error { return Error{fmt.Errorf(format, a...)} }
