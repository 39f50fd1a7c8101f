package export

import (
	"encoding/json"
	"io"
	"math"
)

// This file writes the JSON of Inspect's logs, for which encoding/json alone won't do. Inspect marks a missing score with a bare
// NaN, and gives the order of a sample's scores a meaning. A transcript is also written item by item, so that its text is never in
// memory a second time.

// object is a JSON object whose fields keep their order.
type object []field

type field struct {
	key   string
	value any
}

// list is a JSON array. Unlike a slice, it is never written as null.
type list[T any] []T

func (o object) writeTo(w io.Writer) error {
	return writeItems(w, "{", "}", o, func(f field) error {
		if err := writeValue(w, f.key); err != nil {
			return err
		}
		if _, err := io.WriteString(w, ":"); err != nil {
			return err
		}
		return writeValue(w, f.value)
	})
}

func (l list[T]) writeTo(w io.Writer) error {
	return writeItems(w, "[", "]", l, func(item T) error { return writeValue(w, item) })
}

func writeItems[T any](w io.Writer, opening, closing string, items []T, write func(T) error) error {
	if _, err := io.WriteString(w, opening); err != nil {
		return err
	}
	for i, item := range items {
		if i > 0 {
			if _, err := io.WriteString(w, ","); err != nil {
				return err
			}
		}
		if err := write(item); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, closing)
	return err
}

// writeValue writes any value. An object, a list or a NaN may be inside an object or a list, but not inside anything else.
func writeValue(w io.Writer, value any) error {
	switch v := value.(type) {
	case interface{ writeTo(io.Writer) error }:
		return v.writeTo(w)
	case float64:
		if math.IsNaN(v) {
			_, err := io.WriteString(w, "NaN")
			return err
		}
	}
	text, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}
