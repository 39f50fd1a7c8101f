package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/draftfile"
	"holdco/internal/asciicast"
	"holdco/internal/rpc"
)

func recordingCommand() *cobra.Command {
	var output string
	export := command("export NAME ID", "Write a recording as an asciicast file",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if output == "" {
				return exportRecording(cmd.Context(), client, args[0], args[1], cmd.OutOrStdout())
			}
			file, err := draftfile.Create(output, draftfile.KeepUnlessRecording)
			if err != nil {
				return err
			}
			defer file.Cleanup() //nolint:errcheck // Cleanup does nothing once the file is in place.
			if err := exportRecording(cmd.Context(), client, args[0], args[1], file); err != nil {
				return err
			}
			return draftfile.Finish(file, output, cmd.ErrOrStderr())
		}))
	export.Flags().StringVarP(&output, "output", "o", "", "the .cast `file` to write (default standard output)")
	return group("recording", "List and export the recordings of shells, which outlast their sandboxes",
		&cobra.Command{Use: "list NAME", Aliases: []string{"ls"}, Short: "List a sandbox's recordings", RunE: withClient(listRecordings)},
		export,
	)
}

func eachFrame(ctx context.Context, client *api.Client, sandbox string, use func(time.Time, asciicast.Frame) error) error {
	stream, err := client.ListEvents(ctx, &api.ListEventsRequest{Sandbox: sandbox, Kind: asciicast.Kind})
	if err != nil {
		return err
	}
	return rpc.Each(stream.Recv, func(e *api.Event) error { return use(e.Time.AsTime(), asciicast.Parse(e.Detail.AsMap())) })
}

type recording struct {
	ID      string    `json:"id"`
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`
	Root    bool      `json:"root"`
	Bytes   uint64    `json:"bytes"`
	// Status is nil if the shell is still open, or was killed because its client left.
	Status *int `json:"status"`
}

func listRecordings(cmd *cobra.Command, client *api.Client, args []string) error {
	var all []*recording
	byID := map[string]*recording{}
	err := eachFrame(cmd.Context(), client, args[0], func(at time.Time, f asciicast.Frame) error {
		r := byID[f.Recording]
		if r == nil {
			r = &recording{ID: f.Recording, Began: at, Root: f.Root}
			byID[r.ID], all = r, append(all, r)
		}
		r.Seconds, r.Bytes = at.Sub(r.Began).Seconds(), max(r.Bytes, f.Offset+uint64(len(f.Data)))
		if f.Code == asciicast.Exit {
			r.Status = &f.Status
		}
		return nil
	})
	if err != nil {
		return err
	}
	return showList(cmd, all, "No shell of a sandbox of that name is in the record.", "ID BEGAN LENGTH ROOT OUTPUT STATUS", func(r *recording) []string {
		status := ""
		if r.Status != nil {
			status = fmt.Sprint(*r.Status)
		}
		length := time.Duration(r.Seconds) * time.Second
		return []string{r.ID, r.Began.Local().Format(time.DateTime), length.String(), yesNo(r.Root), console.ByteSize(int64(r.Bytes)), status}
	})
}

func exportRecording(ctx context.Context, client *api.Client, sandbox, id string, w io.Writer) error {
	buffered := bufio.NewWriter(w)
	cast := asciicast.NewWriter(buffered, sandbox)
	missing := fmt.Errorf("%.80q has no recording %.80q; `holdco sandbox recording list NAME` shows those there are", sandbox, id)
	err := eachFrame(ctx, client, sandbox, func(at time.Time, f asciicast.Frame) error {
		if f.Recording != id {
			return nil
		}
		missing = nil
		return cast.Add(at, f)
	})
	flushErr := buffered.Flush() // The frames that arrived are written out even if the stream broke.
	return cmp.Or(err, missing, flushErr)
}
