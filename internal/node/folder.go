// Package node is what servers and agents have in common before they differ: a data folder, the
// settings and identity kept in it, and ports. It speaks no protocol.
package node

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"holdco/internal/pki"
)

const (
	// A data folder has firstFormat for as long as the first release could run on it.
	firstFormat = 1
	format      = 2
	stateFile   = "node.json"
)

// State is what a node keeps about itself.
type State struct {
	Format   int           `json:"format"`
	Role     string        `json:"role"`
	Settings Settings      `json:"settings"`
	Identity *pki.Identity `json:"identity"`
	// Local is where a client on this machine reaches the node's mTLS port.
	Local string `json:"local,omitempty"`
	// Servers is where the servers were last known to be.
	Servers []string `json:"servers,omitempty"`
	// Bucket is the URL of the S3 bucket in which a server's cluster keeps its blobs, if it has one.
	Bucket string `json:"bucket,omitempty"`
	// RecordSeq and RecordHash are where the record of an earlier host of this name ended.
	RecordSeq  uint64 `json:"record_seq,omitempty"`
	RecordHash string `json:"record_hash,omitempty"`
	// LastRun is the random id of the last agent that stopped in good order here. It lets the next go on in any place.
	LastRun string `json:"last_run,omitempty"`
	// Level is that of the release that an agent last ran, and LevelSince when it first did.
	Level      uint32    `json:"level,omitempty"`
	LevelSince time.Time `json:"level_since,omitzero"`
}

// Member reports whether the node belongs to a cluster.
func (s *State) Member() bool { return s.Identity != nil && s.Identity.Certificate != nil }

// CertificateExpired reports whether an agent's certificate expired while it was away, so that it has to join again.
// A server renews its own.
func (s *State) CertificateExpired() bool {
	if !s.Member() || s.Role != pki.Agent {
		return false
	}
	_, expiry := s.Identity.RenewalTimes()
	return time.Now().After(expiry)
}

// Read returns the state kept in a data folder, which is the zero State if there is none.
func Read(dir string) (State, error) {
	path := filepath.Join(dir, stateFile)
	var state State
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case errors.Is(err, fs.ErrPermission):
		return state, fmt.Errorf("you may not read %s; run this as the user who owns it, or set HOLDCO_TOKEN", path)
	case err != nil:
		return state, fmt.Errorf("%w; check --data-dir", err)
	}
	if err := json.Unmarshal(data, &state); err != nil {
		return state, fmt.Errorf("%s is damaged (%w); put back a copy of it, or join again with an empty --data-dir", path, err)
	}
	if state.Format < firstFormat || state.Format > format {
		return state, fmt.Errorf("%s has format %d and this version of holdco reads format %d; upgrade holdco", path, state.Format, format)
	}
	return state, nil
}

// Folder is a data folder that this process has to itself.
type Folder struct {
	State
	Dir string
	// Instance is the same for each process that opens this very folder until the machine restarts, and differs for any
	// copy of it. The lock lets only one such process run, so one that has the Instance of another knows that it has ended.
	Instance string

	lock   *flock.Flock
	saving sync.Mutex
}

// Open makes the folder if need be, locks it, and checks that it is not another role's.
func Open(dir, role string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	f := &Folder{Dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	locked := false
	if err == nil {
		locked, err = f.lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("can't use the data folder: %w; pass a --data-dir that you may write to", err)
	}
	if !locked {
		return nil, fmt.Errorf("another holdco is running on %s; stop it, or pass another --data-dir", dir)
	}
	if f.State, err = Read(dir); err == nil && f.Member() && f.Role != role {
		err = fmt.Errorf("%s is the data folder of %s %s; give this %s a --data-dir of its own", dir, f.Role, f.Settings.Name, role)
	}
	if err == nil {
		f.Instance, err = instanceOf(f.lock)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Format, f.Role = max(f.Format, firstFormat), role
	return f, nil
}

func instanceOf(lock *flock.Flock) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	info, err := lock.Stat()
	if err != nil {
		return "", err
	}
	file := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendln(boot, file.Dev, file.Ino))), nil
}

// MarkUpgraded saves the folder in a format that the first release refuses.
func (f *Folder) MarkUpgraded() error {
	f.saving.Lock()
	f.Format = format
	f.saving.Unlock()
	return f.Save()
}

// Path joins elements to the folder.
func (f *Folder) Path(elements ...string) string {
	return filepath.Join(append([]string{f.Dir}, elements...)...)
}

// Save writes the state, all of it or none.
func (f *Folder) Save() error {
	f.saving.Lock()
	defer f.saving.Unlock()
	data, err := json.MarshalIndent(f.State, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.Path(stateFile), append(data, '\n'), 0o600)
}

// Close unlocks the folder.
func (f *Folder) Close() error { return f.lock.Close() }

// DefaultDir is where "server", "agent" or "dev" keeps its data unless told otherwise.
func DefaultDir(kind string) string {
	if os.Geteuid() == 0 {
		return filepath.Join("/var/lib/holdco", kind)
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "holdco", kind)
	}
	return filepath.Join(os.Getenv("HOME"), ".local/state/holdco", kind)
}
