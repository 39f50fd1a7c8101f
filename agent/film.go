package agent

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/time/rate"

	"holdco/api"
	"holdco/internal/asciicast"
	"holdco/internal/channel"
)

// A terminal is slowed to this pace and ended at this size, so that it can't crowd out the rest of the record.
const (
	filmBytesPerSecond = 256 << 10
	filmBurst          = 2 << 20
	// leastFrame is what a small piece of output counts as, for the pace.
	leastFrame = 2 << 10
	maxFilm    = 64 << 20
)

var errFilmFull = fmt.Errorf("the terminal has shown %d MiB, which is all that a recording holds; open another, and send large output to a file", maxFilm>>20)

// film puts one attachment to a terminal in the record. A nil film, that of a command with pipes, records nothing.
type film struct {
	box    *box
	id     string
	pace   *rate.Limiter
	offset uint64
}

func (b *box) film(attach *api.ExecAttach) *film {
	size := terminalSize(attach.GetTerminal())
	if size == nil {
		return nil
	}
	f := &film{box: b, id: attach.GetId(), pace: rate.NewLimiter(filmBytesPerSecond, filmBurst), offset: attach.GetFrom()}
	if !attach.GetResume() {
		f.add(asciicast.Frame{Code: asciicast.Open, Columns: size.Columns, Rows: size.Rows, Term: attach.GetTerm(), Root: attach.GetRoot()})
	}
	return f
}

func (f *film) add(frame asciicast.Frame) {
	frame.Recording = f.id
	f.box.record(asciicast.Kind, frame.Detail())
}

func (f *film) resize(size *channel.Size) {
	if f != nil && size != nil {
		f.add(asciicast.Frame{Code: asciicast.Resize, Columns: size.Columns, Rows: size.Rows})
	}
}

// show must come before the operator is sent out, so that no one sees what the record lacks.
func (f *film) show(ctx context.Context, out channel.JobOutput) error {
	if f == nil {
		return nil
	}
	if out.Status != nil {
		f.add(asciicast.Frame{Code: asciicast.Exit, Offset: f.offset, Status: *out.Status})
	}
	data := slices.Concat(out.Stdout, out.Stderr)
	if len(data) == 0 {
		return nil
	} else if f.offset+uint64(len(data)) > maxFilm {
		return errFilmFull
	}
	if err := f.pace.WaitN(ctx, max(len(data), leastFrame)); err != nil {
		return err
	}
	f.add(asciicast.Frame{Code: asciicast.Output, Offset: f.offset, Data: data})
	f.offset += uint64(len(data))
	return nil
}
