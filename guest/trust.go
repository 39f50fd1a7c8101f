package guest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"

	"holdco/guest/internal/javatrust"
)

const (
	bundlePath = "/etc/ssl/certs/ca-certificates.crt"
	caPath     = "/run/holdco/ca.pem"
	javaPath   = "/etc/ssl/certs/java/cacerts"
	// caHeading separates the system's authorities from netguard's in the bundle, so that a later Setup can replace netguard's.
	caHeading = "\n# Holdco's netguard\n"
)

// storeSizes holds the sizes in bytes of the PEM bundle, and of the entries in Java's trust store.
type storeSizes struct{ bundle, entries int }

// installCA makes the sandbox trust ca besides the system's authorities, in place of any earlier ca. The caller holds mu.
func (in *Init) installCA(ca []byte) error {
	if err := in.write(caPath, ca); err != nil {
		return err
	}
	prepared := in.prepared
	in.prepared = nil
	if prepared != nil && in.extendStores(*prepared, ca) {
		return nil
	}
	_, err := in.writeStores(ca)
	return err
}

func (in *Init) writeStores(ca []byte) (storeSizes, error) {
	roots, err := os.ReadFile(in.config.Roots)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return storeSizes{}, err
	}
	roots, _, _ = bytes.Cut(roots, []byte(caHeading))
	bundle := slices.Concat(roots, []byte(caHeading), ca)
	entries, err := javatrust.Entries(bundle)
	if err == nil {
		err = errors.Join(in.write(bundlePath, bundle), in.write(javaPath, append(javatrust.Head(len(entries)), entries...)))
	}
	return storeSizes{len(bundle), len(entries)}, err
}

// extendStores appends ca to the trust stores that Prepare wrote, and reports whether it could. It is faster than writing them anew,
// above all in a VM restored from a snapshot, where each page of memory that is touched must first be copied.
func (in *Init) extendStores(old storeSizes, ca []byte) bool {
	entries, err := javatrust.Entries(ca)
	head := javatrust.Head(old.entries + len(entries))
	return err == nil && extend(in.writable(bundlePath), old.bundle, nil, ca) &&
		extend(in.writable(javaPath), len(head)+old.entries, head, entries)
}

// extend overwrites the start of a file and adds to its end, if it has the given size.
func extend(path string, size int, start, end []byte) bool {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Size() != int64(size) {
		return false
	}
	if _, err = f.Write(start); err == nil {
		_, err = f.WriteAt(end, int64(size))
	}
	return err == nil
}
