package gitserver

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"holdco/office"
	"holdco/office/host/internal/spool"
	"holdco/office/site"
)

const (
	// A file that Git LFS keeps elsewhere is committed as a pointer, which starts with lfsHeader and has fewer than maxLFSPointer bytes.
	lfsHeader     = "version https://git-lfs.github.com/spec/v1\n"
	maxLFSPointer = 1024
	// maxSourcesSize limits the bytes of the paths that are passed to git archive.
	maxSourcesSize = 128 << 10
	// maxOmissions is how many of the paths that a release leaves out are named.
	maxOmissions = 5
)

// archive returns a zip of what a checkout of release.Commit shows in the release folder, and sets release.Omitted. If the folder can't
// be released, it sets release.Problem and returns nil.
func (g *Git) archive(ctx context.Context, release *office.Released) (*spool.File, error) {
	archive, err := g.packFolder(ctx, release)
	if exit, ok := errors.AsType[*exitError](err); ok {
		release.Problem = g.ReleaseFolder + "/ can't be packed: " + exit.Error()
		return nil, nil
	} else if errors.Is(err, spool.ErrTooLarge) {
		release.Problem = fmt.Sprintf("%s/ packs to more than %d MiB", g.ReleaseFolder, site.MaxArchive>>20)
		return nil, nil
	} else if archive == nil || g.ReleaseFolder != SiteFolder {
		return archive, err
	}
	files, err := zip.NewReader(archive, archive.Size())
	if err == nil {
		err = site.Check(files)
	}
	if err != nil {
		archive.Close()
		release.Problem = fmt.Sprint("in ", g.ReleaseFolder, "/, ", err)
		if release.Omitted != "" {
			release.Problem += " (" + release.Omitted + ")"
		}
		return nil, nil
	}
	return archive, nil
}

// packFolder has git pack the files, since git converts line ends as a checkout does, and then gives each file its name in the release.
func (g *Git) packFolder(ctx context.Context, release *office.Released) (*spool.File, error) {
	checkout, err := g.repo.readCheckout(ctx, release.Commit)
	if errors.Is(err, spool.ErrTooLarge) {
		release.Problem = "the commit has too many files to list"
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	plan, problem := checkout.plan(g.ReleaseFolder)
	if release.Problem = problem; problem != "" {
		return nil, nil
	}
	sources := slices.Compact(slices.Sorted(slices.Values(plan.sources)))
	if len(strings.Join(sources, " ")) > maxSourcesSize {
		release.Problem = "too many links lead out of " + g.ReleaseFolder + "/; link to the folders that hold their targets"
		return nil, nil
	}
	packed, err := spool.Fill(site.MaxArchive, func(w io.Writer) error {
		return g.repo.git(ctx, nil, w, append([]string{"--literal-pathspecs", "archive", "--format=zip", release.Commit + "^{tree}", "--"}, sources...)...)
	})
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	archive, err := spool.Fill(site.MaxArchive, func(w io.Writer) error { return plan.writeZip(w, packed) })
	release.Omitted = strings.Join(plan.omitted[:min(len(plan.omitted), maxOmissions)], "; ")
	if more := len(plan.omitted) - maxOmissions; more > 0 {
		release.Omitted += fmt.Sprintf("; and %d more", more)
	}
	return archive, err
}

// writeZip copies the plan's files from git's zip, without unpacking them, and leaves out those that are only pointers.
func (p *releasePlan) writeZip(w io.Writer, packed *spool.File) error {
	in, err := zip.NewReader(packed, packed.Size())
	if in == nil { // With a non-nil reader, err only warns of unsafe file names, which the plan leaves out.
		return err
	}
	sources := map[string]*zip.File{}
	for _, file := range in.File {
		sources[file.Name] = file
	}
	out := zip.NewWriter(w)
	for _, file := range p.files {
		switch source := sources[file.source]; {
		case source == nil:
			p.omit(file.name, "a file that git does not pack")
		case isLFSPointer(source):
			p.omit(file.name, "a Git LFS pointer, whose content is not in the repository")
		default:
			if err := copyAs(out, source, file.name); err != nil {
				return err
			}
		}
	}
	return out.Close()
}

func copyAs(out *zip.Writer, file *zip.File, name string) error {
	to, err := out.CreateRaw(&zip.FileHeader{Name: name, Method: file.Method, CRC32: file.CRC32,
		CompressedSize64: file.CompressedSize64, UncompressedSize64: file.UncompressedSize64})
	if err != nil {
		return err
	}
	from, err := file.OpenRaw()
	if err == nil {
		_, err = io.Copy(to, from)
	}
	return err
}

func isLFSPointer(file *zip.File) bool {
	if file.UncompressedSize64 >= maxLFSPointer {
		return false
	}
	reader, err := file.Open()
	if err != nil {
		return false
	}
	defer reader.Close()
	content, _ := io.ReadAll(reader) // A file that can't be read is no pointer.
	return bytes.HasPrefix(content, []byte(lfsHeader)) && bytes.Contains(content, []byte("\noid "))
}
