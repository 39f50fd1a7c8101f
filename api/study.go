package api

import (
	"context"
	"io"

	"holdco/internal/chunks"
)

// ExportStudy writes a sweep that has ended to w, as a study file, and returns the file's size. After an error, discard what it wrote.
func ExportStudy(ctx context.Context, sweeps SweepsClient, name string, w io.Writer) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := sweeps.ExportSweep(ctx, &Name{Name: name})
	if err != nil {
		return 0, err
	}
	return io.Copy(w, chunks.Reader(stream.Recv))
}

// ImportStudy adds the sweep of the study file in r to a cluster. If name is not empty, the sweep gets that name in place of its own.
func ImportStudy(ctx context.Context, sweeps SweepsClient, name string, r io.Reader) (*Sweep, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := sweeps.ImportSweep(ctx)
	if err != nil {
		return nil, err
	}
	return chunks.Upload(r, func(data []byte) *ImportSweepRequest { return &ImportSweepRequest{Data: data, Name: name} }, stream)
}
