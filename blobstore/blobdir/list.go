package blobdir

import (
	"os"
	"time"
)

// Digests lists the blobs that are here.
func (d *Dir) Digests() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	var digests []string
	for _, entry := range entries {
		if digest := algorithm + entry.Name(); digestPattern.MatchString(digest) {
			digests = append(digests, digest)
		}
	}
	return digests, err
}

// Stored returns when a blob was last put or touched, and whether it is here at all.
func (d *Dir) Stored(digest string) (time.Time, bool) {
	path, _ := d.Path(digest) // which is "" for what is no digest
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

// Touch makes a blob count as just stored.
func (d *Dir) Touch(digest string) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Now())
}

// Remove deletes a blob. Those who have it open can still read it.
func (d *Dir) Remove(digest string) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	return os.Remove(path)
}
