//go:build full

package bench

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/office/specfile"
)

const forkCount = 50

// This benchmark checks that a fork stores only what it changes. It weighs a server's data folder, which holds Raft's log and snapshots, the
// blobs and the record. It also weighs a backup, which is what remains of those once Raft has compacted its log.
var _ = row("forks", func(t *testing.T) {
	t.Run("smallest", func(t *testing.T) { weighForks(t, "a CEO after one turn", "budget", 0, 0) })
	t.Run("small", func(t *testing.T) { weighForks(t, "four workers at their first request for git", "git", 0, 0) })
	t.Run("large", func(t *testing.T) { weighForks(t, "the same with 90 long mails and 200 files", "git", 90, 200) })
})

// weight is the size of what a server stores, in KiB.
type weight struct{ folder, backup float64 }

func (w weight) since(before weight) weight {
	return weight{w.folder - before.folder, w.backup - before.backup}
}

func weighForks(t *testing.T, parentIs, checkpointBefore string, mails, files int) {
	d, ctx, name := deploy(t, 1), t.Context(), &api.Name{Name: "parent"}
	empty := d.weigh()
	firm := specfile.Demo(name.Name)
	firm.CheckpointBefore = []string{checkpointBefore}
	for i := range files {
		blob, err := api.Upload(ctx, d.Client, strings.NewReader(randomText(2000)))
		check(t, err)
		firm.Drive = append(firm.Drive, &api.Reference{Name: fmt.Sprintf("board/notes-%d.txt", i), Blob: blob})
	}
	d.drain(true) // The firm waits in the queue until it has all its mail.
	_, err := d.StartFirm(ctx, firm)
	check(t, err)
	for range mails {
		_, err := d.SendMail(ctx, &api.SendMailRequest{Name: name.Name, Subject: "Hello", Body: randomText(4000)})
		check(t, err)
	}
	d.drain(false)
	eventually(t, "the parent has a checkpoint", func() bool {
		all, err := d.ListCheckpoints(ctx, name)
		check(t, err)
		return len(all.GetCheckpoints()) > 0
	})
	_, err = d.CancelFirm(ctx, name)
	check(t, err)
	eventually(t, "its sandboxes are gone", func() bool {
		left, err := d.ListSandboxes(ctx, &emptypb.Empty{})
		check(t, err)
		return len(left.GetSandboxes()) == 0
	})
	d.drain(true) // The forks wait in the queue, and so take no turn.
	before := d.weigh()
	for i := range forkCount { // Each fork has settings of its own, so that they can't share a spec or a manifest.
		_, err := d.ForkFirm(ctx, &api.ForkFirmRequest{Name: name.Name, At: "C1", Set: []string{fmt.Sprintf("roles.qa.prompt=Test it %d times.", i+1)}})
		check(t, err)
	}
	parent, forks := before.since(empty), d.weigh().since(before)
	ours := fmt.Sprint(forkCount, " forks")
	report("Added to a server's data folder; the parent is "+parentIs, "KiB", series{ours, []float64{forks.folder}}, series{"their parent", []float64{parent.folder}}, atMost(2))
	report("Added to a backup", "KiB", series{ours, []float64{forks.backup}}, series{"their parent", []float64{parent.backup}}, atMost(2))
}

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text() + " ")
	}
	return text.String()
}

func (d *deployment) drain(drained bool) {
	_, err := d.DrainHost(d.t.Context(), &api.DrainHostRequest{Name: "host", Undo: !drained})
	check(d.t, err)
}

func (d *deployment) weigh() (w weight) {
	time.Sleep(3 * time.Second) // Wait for the last events to arrive, and for the leader's loops to come to rest.
	check(d.t, filepath.WalkDir(d.dataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil { // Raft's log is a sparse file that grows in large steps, and a small file takes a whole block. Count neither's slack.
			w.folder += float64(min(info.Sys().(*syscall.Stat_t).Blocks*512, info.Size())) / 1024
		}
		return err
	}))
	stream, err := d.SaveBackup(d.t.Context(), &emptypb.Empty{})
	check(d.t, err)
	check(d.t, rpc.Each(stream.Recv, func(chunk *api.Chunk) error {
		w.backup += float64(len(chunk.GetData())) / 1024
		return nil
	}))
	return w
}
