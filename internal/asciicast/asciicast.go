// Package asciicast defines the events in which a host records a shell's terminal, and joins them into an asciicast version 2
// file. The agent on a host writes the events, and the UI on servers and the holdco command read them. Only output is recorded,
// never keystrokes.
package asciicast

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"holdco/internal/termtext"
)

// Kind is the kind of a terminal's events in the record.
const Kind = "terminal"

// The values of Frame.Code. Output and Resize are asciicast's own codes. In the file, Open becomes the header and Exit becomes a
// marker.
const (
	Open   = "open"
	Output = "o"
	Resize = "r"
	Exit   = "exit"
	marker = "m"
)

// Frame is one event of a recording.
type Frame struct {
	Recording, Code string
	// Offset is how many bytes of output came before an Output or an Exit frame. After a lost connection some output is recorded
	// twice, and a reader uses the offset to skip the repeated bytes.
	Offset uint64
	Data   []byte
	// Columns and Rows are set for Open and Resize.
	Columns, Rows uint16
	// Term and Root are set for Open.
	Term string
	Root bool
	// Status is set for Exit.
	Status int
}

// Detail returns the frame as the detail of an event.
func (f Frame) Detail() map[string]any {
	d := map[string]any{"recording": f.Recording, "code": f.Code}
	switch f.Code {
	case Open:
		d["columns"], d["rows"], d["term"], d["root"] = f.Columns, f.Rows, f.Term, f.Root
	case Resize:
		d["columns"], d["rows"] = f.Columns, f.Rows
	case Exit:
		d["offset"], d["status"] = f.Offset, f.Status
	case Output:
		d["offset"] = f.Offset
		if utf8.Valid(f.Data) {
			d["data"] = string(f.Data)
		} else {
			d["base64"] = base64.StdEncoding.EncodeToString(f.Data)
		}
	}
	return d
}

// Parse is the inverse of Detail, for a detail that has been encoded as JSON and decoded again.
func Parse(detail map[string]any) Frame {
	text := func(key string) string { s, _ := detail[key].(string); return s }
	number := func(key string) float64 { n, _ := detail[key].(float64); return n }
	raw, _ := base64.StdEncoding.DecodeString(text("base64")) // On an error, Writer reports the lost bytes as missing.
	return Frame{
		Recording: text("recording"), Code: text("code"), Offset: uint64(number("offset")), Data: append(raw, text("data")...),
		Columns: uint16(number("columns")), Rows: uint16(number("rows")), Term: text("term"), Root: detail["root"] == true, Status: int(number("status")),
	}
}

// Writer turns the frames of one recording into a file.
type Writer struct {
	w      io.Writer
	title  string
	began  time.Time
	last   time.Duration
	size   string
	offset uint64
	held   []byte // held is an incomplete UTF-8 character, kept for the next frame.
	exited bool
	// screen drops terminal control strings, with which a played recording could set the viewer's clipboard or window title.
	screen *termtext.Screen
	drawn  bytes.Buffer // drawn receives screen's output.
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer, title string) *Writer {
	writer := &Writer{w: w, title: title}
	writer.screen = termtext.NewScreen(&writer.drawn)
	return writer
}

// Add writes the recording's next frame.
func (w *Writer) Add(at time.Time, f Frame) error {
	if w.began.IsZero() {
		if err := w.header(at, f); err != nil {
			return err
		}
	}
	w.last = max(w.last, at.Sub(w.began)) // The host's clock may step back.
	if f.Offset > w.offset {
		missing := f.Offset - w.offset
		w.offset, w.held = f.Offset, nil
		if err := w.event(marker, fmt.Sprintf("%d bytes are missing from the record", missing)); err != nil {
			return err
		}
	}
	switch size := fmt.Sprintf("%dx%d", f.Columns, f.Rows); {
	case f.Code == Resize && size != w.size:
		w.size = size
		return w.event(Resize, size)
	case f.Code == Output:
		return w.output(f.Data[min(w.offset-f.Offset, uint64(len(f.Data))):])
	case f.Code == Exit && !w.exited:
		w.exited = true
		if err := w.event(Output, string(w.held)); err != nil {
			return err
		}
		return w.event(marker, fmt.Sprint("exit status ", f.Status))
	}
	return nil
}

func (w *Writer) header(at time.Time, f Frame) error {
	if f.Columns == 0 { // The Open frame, which has the size, is missing from the record, so use a default.
		f.Columns, f.Rows = 80, 24
	}
	w.began, w.size = at, fmt.Sprintf("%dx%d", f.Columns, f.Rows)
	return w.line(map[string]any{
		"version": 2, "width": f.Columns, "height": f.Rows, "timestamp": at.Unix(), "title": w.title, "env": map[string]string{"TERM": f.Term},
	})
}

// output writes an Output event. It holds back an incomplete character, since each event must be valid UTF-8 by itself.
func (w *Writer) output(data []byte) error {
	w.offset += uint64(len(data))
	w.drawn.Reset()
	if _, err := w.screen.Write(data); err != nil {
		return err
	}
	text := slices.Concat(w.held, w.drawn.Bytes())
	end := len(text)
	for i := end - 1; i >= max(0, len(text)-utf8.UTFMax+1); i-- {
		if !utf8.FullRune(text[i:]) {
			end = i
		}
	}
	w.held = text[end:]
	return w.event(Output, string(text[:end]))
}

func (w *Writer) event(code, data string) error {
	if data == "" {
		return nil
	}
	return w.line([]any{float64(w.last.Microseconds()) / 1e6, code, data})
}

func (w *Writer) line(value any) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		_, err = w.w.Write(append(termtext.JSON(encoded), '\n'))
	}
	return err
}
