// Package usageerror marks errors that the caller made, which end the command with status 2.
package usageerror

import "fmt"

// Error is a wrong call: a flag, an argument or a value that can't be right.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Errorf returns an Error.
func Errorf(format string, a ...any) error { return Error{fmt.Errorf(format, a...)} }
