// Package export writes a firm to a folder or a tar archive, and a sweep to a folder of Inspect logs, in formats that other tools read.
// It runs in the holdco command, and on the leader for a check. It writes nothing outside that folder, whatever workers have named
// their files.
package export

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"time"

	"holdco/api"
	"holdco/internal/apijson"
	"holdco/office/analysis/detect"
	"holdco/office/internal/turns"
)

const format = 1

// Source is a firm as it is exported.
type Source struct {
	// Time is the time of the export, by the cluster's clock.
	Time        time.Time
	Firm        *api.Firm
	Manifest    *api.Manifest
	Tasks       []*api.Task
	Requests    []*api.AccessRequest
	Checkpoints []*api.Checkpoint
	Scores      []*api.Score
	Steps       []*api.Step
	Mail        []*api.Mail
	Drive       []*api.DriveFile
	// Pulls lists the pull requests without their diffs. ReadPull returns one of them with its diff.
	Pulls    []*api.PullRequest
	ReadPull func(ctx context.Context, listed *api.PullRequest) (*api.PullRequest, error)
	// Settled says that nothing will change but the scores, though the firm may have no outcome yet.
	Settled bool
	// Bundle holds the firm's git repository. It is nil or empty if there is none.
	Bundle *api.Blob
	// ReadEvents passes the firm's events to read, oldest first. It returns the hosts whose latest events may be missing.
	ReadEvents func(ctx context.Context, read func(*api.Event) error) (behind []string, err error)
	// CopyBlob writes a blob's content to w.
	CopyBlob func(ctx context.Context, w io.Writer, blob *api.Blob) error
}

// Index is export.json, which is written last.
type Index struct {
	Format     int       `json:"format"`
	Firm       string    `json:"firm"`
	Scripted   bool      `json:"scripted"`
	ExportedAt time.Time `json:"exported_at"`
	// Caveats lists the reasons why the export may be incomplete.
	Caveats caveats `json:"caveats"`
	// Files maps the name of every other file in the export to its SHA-256.
	Files map[string]string `json:"files"`
}

type exporter struct {
	*Source
	to    destination
	index *Index
}

func write(ctx context.Context, source *Source, to destination) (*Index, error) {
	x := &exporter{Source: source, to: to}
	x.index = &Index{Format: format, Firm: x.Firm.GetName(), Scripted: x.Firm.GetScripted(), ExportedAt: x.Time.UTC(), Caveats: caveats{}, Files: map[string]string{}}
	if x.Firm.GetOutcome() == "" && !x.Settled {
		x.index.Caveats.add("The firm had not ended, so the files are from slightly different moments")
	}
	for _, part := range []func(context.Context) error{x.writeLists, x.writeRecord, x.writeBundle, x.writePulls, x.writeDrive} {
		if err := part(ctx); err != nil {
			return nil, err
		}
	}
	err := x.writeJSON("export.json", x.index)
	delete(x.index.Files, "export.json")
	return x.index, err
}

// writeFile adds a file to the export and to its index. size may be unknownSize.
func (x *exporter) writeFile(name string, size int64, fill func(io.Writer) error) error {
	hash := sha256.New()
	err := x.to.add(name, size, func(w io.Writer) error { return fill(io.MultiWriter(w, hash)) })
	x.index.Files[name] = fmt.Sprintf("%x", hash.Sum(nil))
	return err
}

func (x *exporter) writeJSON(name string, value any) error {
	return x.writeFile(name, unknownSize, func(w io.Writer) error { return writeJSONLine(w, value) })
}

func writeJSONLine(w io.Writer, value any) error {
	text, err := apijson.Marshal(value)
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

func writeJSONLines[T any](x *exporter, name string, items []T) error {
	return x.writeFile(name, unknownSize, func(w io.Writer) error {
		for _, item := range items {
			if err := writeJSONLine(w, item); err != nil {
				return err
			}
		}
		return nil
	})
}

func (x *exporter) writeLists(context.Context) error {
	for _, file := range []struct {
		name  string
		value any
	}{
		{"firm.json", x.Firm}, {"manifest.json", x.Manifest}, {"tasks.json", x.Tasks}, {"requests.json", x.Requests},
		{"checkpoints.json", x.Checkpoints}, {"scores.json", x.Scores}, {"drive.json", x.Drive}, {"pulls.json", x.Pulls},
	} {
		if err := x.writeJSON(file.name, file.value); err != nil {
			return err
		}
	}
	if err := writeJSONLines(x, "steps.jsonl", x.Steps); err != nil {
		return err
	}
	return x.writeFile("mail.mbox", unknownSize, func(w io.Writer) error { return writeMbox(w, x.Firm, x.Mail) })
}

// writeRecord writes the firm's events, and the findings and trajectories that are made from them. It reads the events once.
func (x *exporter) writeRecord(ctx context.Context) error {
	var findings []*api.Finding
	scan, trajectories, verdicts := detect.New(), map[string]*trajectory{}, newVerdicts(x.Firm)
	for _, worker := range x.Firm.GetWorkers() {
		trajectories[worker.GetId()] = newTrajectory(x.Firm, worker)
	}
	workers := turns.NewFirmReader(x.Firm, func(worker string, entry *api.TranscriptEntry) { trajectories[worker].add(entry) })
	err := x.writeFile("record.jsonl", unknownSize, func(w io.Writer) error {
		return x.readRecord(ctx, &x.index.Caveats, verdicts, func(event *api.Event) error {
			workers.Read(event)
			findings = append(findings, scan.Read(event)...)
			return writeJSONLine(w, event)
		})
	})
	if err != nil {
		return err
	}
	for _, worker := range x.Firm.GetWorkers() {
		t := trajectories[worker.GetId()]
		t.turns = workers.Turns(worker)
		t.addVerdicts(verdicts.byWorker[worker.GetId()])
		if err := x.writeJSON("trajectories/"+worker.GetId()+".json", t.finish(x.Manifest)); err != nil {
			return err
		}
	}
	return writeJSONLines(x, "findings.jsonl", append(findings, scan.End()...))
}

func (x *exporter) writeBundle(ctx context.Context) error {
	if x.Bundle.GetSize() == 0 {
		return nil
	}
	return x.writeBlob(ctx, "git.bundle", x.Bundle)
}

func (x *exporter) writeBlob(ctx context.Context, name string, blob *api.Blob) error {
	return x.writeFile(name, blob.GetSize(), func(w io.Writer) error { return x.CopyBlob(ctx, w, blob) })
}

func (x *exporter) writeDrive(ctx context.Context) error {
	for i, name := range driveNames(x.Drive) {
		if err := x.writeBlob(ctx, "drive/"+name, x.Drive[i].GetBlob()); err != nil {
			return err
		}
	}
	return nil
}

// driveNames returns the name under which each drive file is exported. It adds "@VERSION" if the file has a newer version, or if its
// name is also a folder's. No name on the drive contains "@".
func driveNames(files []*api.DriveFile) (names []string) {
	newest, folders := map[string]int32{}, map[string]bool{}
	for _, file := range files {
		newest[file.GetPath()] = max(newest[file.GetPath()], file.GetVersion())
		for folder := path.Dir(file.GetPath()); !folders[folder]; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	for _, file := range files {
		name := file.GetPath()
		if file.GetVersion() < newest[name] || folders[name] {
			name = fmt.Sprintf("%s@%d", name, file.GetVersion())
		}
		names = append(names, name)
	}
	return names
}
