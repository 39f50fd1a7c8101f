// Package node has the parts that servers and agents share: the data folder, the settings and identity stored in it, and the
// ports. The `holdco` command also reads a local node's folder, to connect to it.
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
	// A data folder starts with firstFormat, which the first release can open. MarkUpgraded changes it to format, which it can't.
	firstFormat = 1
	format      = 2
	stateFile   = "node.json"
)

// State is the content of a data folder's node.json.
type State struct {
	Format   int           `json:"format"`
	Role     string        `json:"role"`
	Settings Settings      `json:"settings"`
	Identity *pki.Identity `json:"identity"`
	// Local is where a client on this machine reaches the node's mTLS port.
	Local string `json:"local,omitempty"`
	// Servers holds the last known addresses of the servers.
	Servers []string `json:"servers,omitempty"`
	// Bucket is the URL of the S3 bucket in which a server's cluster keeps its blobs, if it has one.
	Bucket string `json:"bucket,omitempty"`
	// RecordSeq and RecordHash identify the last event of any earlier host with this name. This host continues that chain of events.
	RecordSeq  uint64 `json:"record_seq,omitempty"`
	RecordHash string `json:"record_hash,omitempty"`
	// LastRun is the random id of the last agent process that stopped cleanly in this folder. The next agent shows this id to the
	// leader, which then lets it act as the host at once, even after a reboot or a move.
	LastRun string `json:"last_run,omitempty"`
	// Level is the number of the release that the agent last ran (see package level), and LevelSince is when it first ran that release.
	Level      uint32    `json:"level,omitempty"`
	LevelSince time.Time `json:"level_since,omitzero"`
}

// Member reports whether the node belongs to a cluster.
func (s *State) Member() bool { return s.Identity != nil && s.Identity.Certificate != nil }

// CertificateExpired reports whether an agent's certificate expired while the agent was stopped, so that it must join again. It is
// always false for a server, which renews its own certificate.
func (s *State) CertificateExpired() bool {
	if !s.Member() || s.Role != pki.Agent {
		return false
	}
	_, expiry := s.Identity.RenewalTimes()
	return time.Now().After(expiry)
}

// Read returns the state in a data folder, or the zero State if the folder has none.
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

// Folder is a data folder that this process has locked.
type Folder struct {
	State
	Dir string
	// Instance is an id that tells this folder from any copy of it, and that changes when the machine reboots. Only one process can lock
	// the folder, so if two processes present the same Instance, the earlier one must have ended.
	Instance string

	lock   *flock.Flock
	saving sync.Mutex
}

// Open creates the folder if needed, locks it, and checks that it does not belong to a node of another role.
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

// Path returns the path of a file inside the folder.
func (f *Folder) Path(elements ...string) string {
	return filepath.Join(append([]string{f.Dir}, elements...)...)
}

// Save writes the state atomically.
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

// DefaultDir returns the default data folder for a kind of process: "server", "agent" or "dev".
func DefaultDir(kind string) string {
	if os.Geteuid() == 0 {
		return filepath.Join("/var/lib/holdco", kind)
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "holdco", kind)
	}
	return filepath.Join(os.Getenv("HOME"), ".local/state/holdco", kind)
}
