package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// blobReport is an entry of `holdco blob check --json`.
type blobReport struct {
	Server                   string
	Blobs, Repaired, Removed int
}

func (m *machine) checkBlobs() []blobReport {
	m.t.Helper()
	return decode[[]blobReport](m.t, m.holdco("blob", "check", "--json").ok())
}

// blobWith returns the path of the first blob on a server that contains text.
func (d *daemon) blobWith(text string) string {
	d.t.Helper()
	for _, path := range d.blobs() {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			return path
		}
	}
	d.t.Fatalf("no blob has %q", text)
	return ""
}

func (d *daemon) blobs() []string {
	paths, err := filepath.Glob(filepath.Join(d.dir, "blobs", "[0-9a-f]*"))
	check(d.t, err)
	return paths
}

// damage corrupts a file without changing its size, by turning the text old into uppercase.
func damage(t *testing.T, path, old string) {
	content, err := os.ReadFile(path)
	check(t, err)
	check(t, os.Chmod(path, 0o600))
	write(t, path, strings.Replace(string(content), old, strings.ToUpper(old), 1))
}

// startFirmWithReference starts a firm of one worker, with a reference file brief.txt that holds the given text.
func (m *machine) startFirmWithReference(name, brief string) result {
	file := scriptedFirm(m.t, loneCEO(""), "harbor-light", name, "budget: 1M", "budget: 1M\nreferences: brief.txt")
	write(m.t, filepath.Join(filepath.Dir(file), "brief.txt"), brief)
	return m.holdco("firm", "start", file)
}

func TestCorruptBlobIsRepairedOrRefused(t *testing.T) {
	t.Parallel()
	const brief = "the true brief"
	_, servers := threeServers(t)
	servers[0].startFirmWithReference("acme", brief).ok()
	read := func() result { return servers[0].holdco("firm", "drive", "acme", "board/brief.txt") }
	servers[0].checkBlobs()
	name := filepath.Base(servers[0].blobWith(brief))
	copyOn := func(i int) string { return filepath.Join(servers[i].dir, "blobs", name) }

	damage(t, copyOn(0), brief)
	damage(t, copyOn(1), brief)
	if got := read().ok(); got != brief {
		t.Fatalf("it reads %q", got)
	}
	servers[0].checkBlobs()
	for _, server := range servers {
		server.blobWith(brief)
	}

	for i := range servers {
		damage(t, copyOn(i), brief)
	}
	read().refused(1, "is damaged", "backup")
	contains(t, servers[0].holdco("blob", "check").exits(1).stderr, "no good copy", name)
	servers[0].startFirmWithReference("other", brief).ok()
	if got := read().ok(); got != brief {
		t.Errorf("after a new upload it reads %q", got)
	}
}

// awaitArchived returns once every firm's rows have left the FSM.
func (m *machine) awaitArchived() {
	t := m.t
	// A backup starts with the FSM's whole state, so the part before its first blob shows which rows are still in the FSM.
	eventually(t, "the firms' rows have left the FSM", func() bool {
		file := filepath.Join(t.TempDir(), "backup")
		m.holdco("backup", "save", file).ok()
		content, err := os.ReadFile(file)
		check(t, err)
		state, _, _ := strings.Cut(string(content), "blobs/sha256:")
		return strings.Contains(state, "holdco.desk.v1.Head") && !strings.Contains(state, "holdco.office.v1.")
	})
}

func TestEndedFirmsLeaveTheLogAndBlobsAreCollected(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	for _, name := range []string{"kept", "deleted"} {
		dev.startFirmWithReference(name, "the brief of "+name).ok()
		dev.holdco("firm", "steps", name, "--follow").ok()
	}
	dev.awaitArchived()
	garbage := dev.blobWith("the brief of deleted")
	dev.holdco("firm", "rm", "deleted").ok()
	if report := dev.checkBlobs()[0]; report.Removed != 0 {
		t.Errorf("new blobs were collected: %+v", report)
	}
	for _, path := range dev.blobs() {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	if report := dev.checkBlobs()[0]; report.Removed == 0 {
		t.Errorf("nothing was collected: %+v", report)
	}
	if _, err := os.Stat(garbage); err == nil {
		t.Error("a deleted firm's file is still there")
	}
	dev.metGoalAlone(dev.firm("kept"))
	contains(t, dev.holdco("firm", "mail", "kept").ok(), "Access granted")
	contains(t, dev.holdco("firm", "drive", "kept", "board/brief.txt").ok(), "the brief of kept")
	// A backup reads every blob that is still in use, so this fails if too many were collected.
	dev.holdco("backup", "save", filepath.Join(t.TempDir(), "backup")).ok()
}
