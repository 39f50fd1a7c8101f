package blobdir

import "os"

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
