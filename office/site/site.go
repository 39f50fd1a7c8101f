// Package site serves a firm's static site: the zip of a release, or a placeholder until there is one. It is shared by servers,
// which serve outside visitors, and hosts, which serve workers and check releases. Workers wrote the zip, so it is never unpacked
// to a disk, its links are never followed, and no file in it is held whole in memory.
package site

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// MaxArchive is the most bytes that a release's zip may have.
const MaxArchive = 32 << 20

const (
	maxEntries  = 10_000
	maxFileSize = 32 << 20
	maxSiteSize = 128 << 20

	indexPage    = "index.html"
	notFoundPage = "404.html"
)

// Check says why a zip can't be a site, in words for the worker who made it.
func Check(archive *zip.Reader) error {
	_, err := index(archive)
	return err
}

// index returns the files that are served, by path. It can trust the sizes that the zip declares,
// since archive/zip fails a read that goes past them.
func index(archive *zip.Reader) (map[string]*zip.File, error) {
	if len(archive.File) > maxEntries {
		return nil, fmt.Errorf("there are %d files and folders, and the limit is %d", len(archive.File), maxEntries)
	}
	files := map[string]*zip.File{}
	var total uint64
	for _, file := range archive.File {
		if !file.Mode().IsRegular() || !fs.ValidPath(file.Name) || strings.Contains(file.Name, `\`) {
			continue
		}
		if file.UncompressedSize64 > maxFileSize {
			return nil, fmt.Errorf("%.100q is larger than the limit of %d MiB for one file", file.Name, maxFileSize>>20)
		}
		if total += file.UncompressedSize64; total > maxSiteSize {
			return nil, fmt.Errorf("the files together are larger than the limit of %d MiB", maxSiteSize>>20)
		}
		files[file.Name] = file
	}
	switch front := files[indexPage]; {
	case front == nil:
		return nil, errors.New("there is no file index.html (a link does not count)")
	case front.UncompressedSize64 == 0:
		return nil, errors.New("index.html is empty")
	}
	return files, nil
}
