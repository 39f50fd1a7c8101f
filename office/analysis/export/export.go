// Package export writes a firm to a folder, in formats that other tools read. It runs in the holdco command, on a user's machine,
// and uses only the public API. It writes nothing outside that folder, whatever workers have named their files.
package export

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/apijson"
	"holdco/internal/rpc"
	"holdco/record"
)

const format = 1

// Index is export.json, which is written last.
type Index struct {
	Format     int       `json:"format"`
	Firm       string    `json:"firm"`
	Scripted   bool      `json:"scripted"`
	ExportedAt time.Time `json:"exported_at"`
	// Caveats lists the reasons why the export may be incomplete.
	Caveats []string `json:"caveats"`
	// Files maps the name of every other file in the export to its SHA-256.
	Files map[string]string `json:"files"`
}

type exporter struct {
	client   *api.Client
	root     *os.Root
	name     *api.Name
	firm     *api.Firm
	manifest *api.Manifest
	index    *Index
}

// Write exports a firm into root, which should be empty.
func Write(ctx context.Context, client *api.Client, name string, root *os.Root) (*Index, error) {
	x := &exporter{client: client, root: root, name: &api.Name{Name: name}}
	var err error
	if x.firm, err = client.GetFirm(ctx, x.name); err != nil {
		return nil, err
	}
	offset := client.ClockOffset(ctx)
	now := time.Now().Add(-offset)
	x.index = &Index{Format: format, Firm: name, Scripted: x.firm.GetScripted(), ExportedAt: now.UTC(), Caveats: []string{}, Files: map[string]string{}}
	if x.firm.GetOutcome() == "" {
		x.addCaveat("The firm had not ended, so the files are from slightly different moments")
	}
	for _, part := range []func(context.Context) error{x.writeLists, x.writeStreams, x.writeMail, x.writeBundle, x.writeDrive, x.writeTrajectories} {
		if err := part(ctx); err != nil {
			return nil, err
		}
	}
	err = x.writeJSON("export.json", x.index)
	delete(x.index.Files, "export.json")
	return x.index, err
}

func (x *exporter) addCaveat(text string) {
	if !slices.Contains(x.index.Caveats, text) {
		x.index.Caveats = append(x.index.Caveats, text)
	}
}

func (x *exporter) noteBehind(hosts []string) {
	for _, host := range hosts {
		x.addCaveat("The host " + host + " did not answer, so its latest events may be missing")
	}
}

func (x *exporter) noteLoss(event *api.Event) {
	switch event.GetKind() {
	case record.KindLost:
		x.addCaveat("The host " + event.GetHost() + " could not record some events of " + event.GetSandbox() + "; its record_dropped events count them")
	case record.KindGap:
		gap := record.Read[record.Gap](event)
		x.addCaveat("Some events from the host " + gap.Host + " may be lost, since " + gap.Reason +
			"; the record_gap events say when, and for which sandboxes")
	}
}

func (x *exporter) writeFile(name string, fill func(io.Writer) error) error {
	if err := x.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := x.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	hash := sha256.New()
	w := bufio.NewWriter(io.MultiWriter(file, hash))
	if err := fill(w); err != nil {
		file.Close()
		return err
	}
	err = errors.Join(w.Flush(), file.Close())
	x.index.Files[name] = fmt.Sprintf("%x", hash.Sum(nil))
	return err
}

func (x *exporter) writeJSON(name string, value any) error {
	return x.writeFile(name, func(w io.Writer) error { return writeJSONLine(w, value) })
}

func writeJSONLine(w io.Writer, value any) error {
	text, err := apijson.Marshal(value)
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

func (x *exporter) writeLists(ctx context.Context) error {
	tasks, err := x.client.ListTasks(ctx, x.name)
	if err != nil {
		return err
	}
	requests, err := x.client.ListRequests(ctx, x.name)
	if err != nil {
		return err
	}
	checkpoints, err := x.client.ListCheckpoints(ctx, x.name)
	if err != nil {
		return err
	}
	if x.manifest, err = x.client.GetManifest(ctx, x.name); err != nil {
		return err
	}
	return errors.Join(x.writeJSON("firm.json", x.firm), x.writeJSON("manifest.json", x.manifest), x.writeJSON("tasks.json", tasks.GetTasks()),
		x.writeJSON("requests.json", requests.GetRequests()), x.writeJSON("checkpoints.json", checkpoints.GetCheckpoints()))
}

func (x *exporter) writeStreams(ctx context.Context) error {
	name := x.name.GetName()
	if err := writeStream(ctx, x, "steps.jsonl", x.client.ListSteps, &api.ListStepsRequest{Name: name}); err != nil {
		return err
	}
	if err := writeStream(ctx, x, "record.jsonl", x.client.ListEvents, &api.ListEventsRequest{Firm: name}); err != nil {
		return err
	}
	return writeStream(ctx, x, "findings.jsonl", x.client.ListFindings, &api.ListFindingsRequest{Firm: name})
}

// writeStream writes the replies of a streaming call to a file, as JSON Lines.
func writeStream[R, T any](ctx context.Context, x *exporter, name string,
	call func(context.Context, R, ...grpc.CallOption) (grpc.ServerStreamingClient[T], error), request R) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := call(ctx, request)
	if err != nil {
		return err
	}
	return x.writeFile(name, func(w io.Writer) error {
		err := rpc.Each(stream.Recv, func(item *T) error {
			if event, ok := any(item).(*api.Event); ok {
				x.noteLoss(event)
			}
			return writeJSONLine(w, item)
		})
		if err == nil {
			x.noteBehind(stream.Trailer().Get(rpc.BehindKey))
		}
		return err
	})
}

func (x *exporter) writeMail(ctx context.Context) error {
	reply, err := x.client.ListMail(ctx, x.name)
	if err != nil {
		return err
	}
	return x.writeFile("mail.mbox", func(w io.Writer) error { return writeMbox(w, x.firm, reply.GetMail()) })
}

func (x *exporter) writeBundle(ctx context.Context) error {
	blob, err := x.client.GetBundle(ctx, x.name)
	if err != nil || blob.GetSize() == 0 {
		return err
	}
	return x.writeBlob(ctx, "git.bundle", blob)
}

func (x *exporter) writeBlob(ctx context.Context, name string, blob *api.Blob) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	content, err := api.Download(ctx, x.client, blob)
	if err != nil {
		return err
	}
	return x.writeFile(name, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func (x *exporter) writeDrive(ctx context.Context) error {
	reply, err := x.client.ListDrive(ctx, x.name)
	if err != nil {
		return err
	}
	for _, file := range reply.GetFiles() {
		if err := x.writeBlob(ctx, "drive/"+driveName(file, reply.GetFiles()), file.GetBlob()); err != nil {
			return err
		}
	}
	return x.writeJSON("drive.json", reply.GetFiles())
}

// driveName returns the name under which a drive file is exported. It adds "@VERSION" if the file has a newer version, or if its
// name is also a folder's. No name on the drive contains "@".
func driveName(file *api.DriveFile, all []*api.DriveFile) string {
	if slices.ContainsFunc(all, func(other *api.DriveFile) bool {
		return other.GetPath() == file.GetPath() && other.GetVersion() > file.GetVersion() || strings.HasPrefix(other.GetPath(), file.GetPath()+"/")
	}) {
		return fmt.Sprintf("%s@%d", file.GetPath(), file.GetVersion())
	}
	return file.GetPath()
}

func (x *exporter) writeTrajectories(ctx context.Context) error {
	for _, worker := range x.firm.GetWorkers() {
		t := newTrajectory(x.firm, worker)
		for r := (&api.ListTurnsRequest{Name: x.firm.GetName(), Worker: worker.GetId()}); ; {
			page, err := x.client.ListTurns(ctx, r)
			if err != nil {
				return err
			}
			t.turns, r.After = append(t.turns, page.GetTurns()...), page.GetNext()
			if r.GetAfter() == 0 {
				break
			}
		}
		for r := (&api.GetTranscriptRequest{Name: x.firm.GetName(), Worker: worker.GetId()}); ; {
			page, err := x.client.GetTranscript(ctx, r)
			if err != nil {
				return err
			}
			x.noteBehind(page.GetHostsBehind())
			for _, entry := range page.GetEntries() {
				t.add(entry)
			}
			if r.After = page.GetNext(); r.GetAfter() == 0 {
				break
			}
		}
		if err := x.writeJSON("trajectories/"+worker.GetId()+".json", t.finish(x.manifest)); err != nil {
			return err
		}
	}
	return nil
}
