// Package node is what servers and agents have in common before they differ: a data folder, the
// settings and identity kept in it, and ports. It speaks no protocol.
package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"holdco/internal/pki"
)

const (
	// format is the version of a data folder's layout.
	format    = 1
	stateFile = "node.json"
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
}

// Member reports whether the node belongs to a cluster.
func (s *State) Member() bool { return s.Identity != nil && s.Identity.Certificate != nil }

// Lapsed reports whether an agent's certificate expired while it was away, so that it has to join again.
// A server renews its own.
func (s *State) Lapsed() bool {
	if !s.Member() || s.Role != pki.Agent {
		return false
	}
	_, expiry := s.Identity.Term()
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
	if state.Format != format {
		return state, fmt.Errorf("%s has format %d and this version of holdco reads format %d; upgrade holdco", path, state.Format, format)
	}
	return state, nil
}

// Folder is a data folder that this process has to itself.
type Folder struct {
	State
	Dir  string
	lock *flock.Flock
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
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Format, f.Role = format, role
	return f, nil
}

// Path joins elements to the folder.
func (f *Folder) Path(elements ...string) string {
	return filepath.Join(append([]string{f.Dir}, elements...)...)
}

// Save writes the state, all of it or none.
func (f *Folder) Save() error {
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
