package specfile

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

// driveLister puts the files under a firm's `drive` in its spec, and checks each as it goes, so that it stops at the limits however
// large a folder is.
type driveLister struct {
	firm  *Firm
	seen  map[string]bool
	total int64
}

// findDrive lists the files and folders that a firm file puts in each space of the drive. A folder keeps its name, and its files their
// paths within it. Names in it that start with a dot, such as .git and .DS_Store, are left out, since the drive has no such names.
func (f *Firm) findDrive(spaces map[string][]string) error {
	l := &driveLister{firm: f, seen: map[string]bool{}}
	for _, ref := range f.Spec.GetReferences() {
		l.seen["board/"+ref.GetName()] = true
	}
	for _, space := range slices.Sorted(maps.Keys(spaces)) {
		if err := yamlfile.OneOf("drive."+space, spec.Word(space), spec.Spaces...); err != nil {
			return err
		}
		for i, path := range spaces[space] {
			key := fmt.Sprintf("drive.%s.%d", space, i)
			if err := l.addPath(spec.Word(space), f.source.PathAt(key, strings.TrimSpace(path))); err != nil {
				return yamlfile.Fieldf(key, "%v", err)
			}
		}
	}
	return nil
}

func (l *driveLister) addPath(space, path string) error {
	whole, err := filepath.Abs(path) // A path such as ".." has no name of its own.
	if err != nil {
		return err
	}
	name := space + "/" + filepath.Base(whole)
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return l.addFile(name, path)
	}
	before := len(l.seen)
	err = fs.WalkDir(os.DirFS(path), ".", func(inner string, entry fs.DirEntry, err error) error {
		switch hidden := err == nil && inner != "." && strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil || hidden || entry.IsDir():
			return err
		case entry.Type()&fs.ModeSymlink != 0: // It could lead out of the folder, to a file that the user never meant to share.
			return fmt.Errorf("%s is a symbolic link; put the file itself there, or list the link by itself", yamlfile.Quote(filepath.Join(path, inner)))
		}
		return l.addFile(name+"/"+inner, filepath.Join(path, inner))
	})
	if err == nil && len(l.seen) == before {
		return fmt.Errorf("the folder %s has no files, or only some whose names start with a dot; fill it, or leave it out", yamlfile.Quote(path))
	}
	return err
}

func (l *driveLister) addFile(name, path string) error {
	if err := checkFile(path, spec.MaxFileSize); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if len(l.firm.Spec.Drive) == spec.MaxDriveFiles {
		return fmt.Errorf("with this, the drive has more than the limit of %d files; put some in an archive", spec.MaxDriveFiles)
	}
	l.total += info.Size()
	if err := spec.CheckDriveFile(name, info.Size(), l.total, l.seen); err != nil {
		return err
	}
	l.firm.Spec.Drive = append(l.firm.Spec.Drive, &api.Reference{Name: name, Blob: l.firm.addUpload(path)})
	return nil
}
