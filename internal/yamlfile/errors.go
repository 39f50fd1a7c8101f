package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a fault in a user's file. Line is 0 when the fault is with the file as a whole.
type Error struct {
	File string
	Line int
	Msg  string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Msg
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Msg)
}

func errorAt(line int, format string, a ...any) *Error {
	return &Error{Line: line, Msg: fmt.Sprintf(format, a...)}
}

// FieldError is a bad value, found by a check that doesn't know which file it came from.
type FieldError struct {
	Key string // a dotted path
	Msg string
}

func (e *FieldError) Error() string {
	if e.Key == "" {
		return e.Msg
	}
	return e.Key + ": " + e.Msg
}

// Fieldf returns a *FieldError for key.
func Fieldf(key, format string, a ...any) error {
	return &FieldError{Key: key, Msg: fmt.Sprintf(format, a...)}
}

// Under prefixes a *FieldError's key with parent, and returns other errors unchanged.
func Under(parent string, err error) error {
	if field, ok := errors.AsType[*FieldError](err); ok {
		return &FieldError{Key: join(parent, field.Key), Msg: field.Msg}
	}
	return err
}

// OneOf returns nil if got is among valid. Otherwise it returns a *FieldError that lists the valid words and suggests the
// nearest.
func OneOf(key, got string, valid ...string) error {
	if slices.Contains(valid, got) {
		return nil
	}
	if got == "" {
		return Fieldf(key, "is missing; use %s", Choices(valid))
	}
	if word, ok := Nearest(got, valid); ok && len(valid) > 1 {
		return Fieldf(key, "%s is not one of %s; did you mean %q?", Quote(got), Choices(valid), word)
	}
	return Fieldf(key, "%s is not valid; use %s", Quote(got), Choices(valid))
}

// Quote quotes a user's text for an error message, on one line, and cut if it is long.
func Quote(s string) string {
	const limit = 80
	if runes := []rune(s); len(runes) > limit {
		return strconv.Quote(string(runes[:limit])) + "..."
	}
	return strconv.Quote(s)
}

// Choices joins alternatives as "a, b or c".
func Choices(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

// Nearest returns the valid word of which got is most likely a misspelling.
func Nearest(got string, valid []string) (word string, ok bool) {
	if len(got) > maxWord {
		return "", false
	}
	got = strings.ToLower(got)
	best := min(max(2, len(got)/3), len(got)-1) + 1
	for _, candidate := range valid {
		if len(got) > len(candidate)+best || len(candidate) > len(got)+best {
			continue
		}
		if d := levenshtein.ComputeDistance(got, strings.ToLower(candidate)); d < best {
			best, word, ok = d, candidate, true
		}
	}
	return word, ok
}

func join(parent, key string) string {
	if parent == "" || key == "" {
		return parent + key
	}
	return parent + "." + key
}
