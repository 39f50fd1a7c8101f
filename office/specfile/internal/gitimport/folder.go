package gitimport

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
)

// These limits keep a folder that was named by mistake, such as a home folder, from being read for minutes.
const (
	maxFolderFiles = 100_000
	maxFolderBytes = 1 << 30
)

// folderCommit starts the stream for git fast-import. Its author and date are fixed, so the same files always give the same commit.
const folderCommit = "commit " + gitrefs.Main + "\ncommitter The Board <board@holdco.internal> 1767225600 +0000\ndata 15\nInitial commit\n"

// folderEntry is a file, a link or a folder, with its path inside the plain folder.
type folderEntry struct {
	path string
	fs.FileInfo
}

// readFolder commits the files of a plain folder byte for byte, except for those that its own .gitignore files exclude.
func (m *importer) readFolder(root string) error {
	files, err := m.walk(root)
	if err != nil {
		return err
	} else if len(files) == 0 {
		return errors.New("the folder has no files, or its .gitignore excludes them all; add some, or leave the key out for an empty repository")
	}
	reader, writer := io.Pipe()
	var writing errgroup.Group
	writing.Go(func() error {
		defer writer.Close()
		return writeCommit(writer, root, files)
	})
	_, err = m.git(reader, "fast-import", "--quiet")
	reader.Close()
	if writeErr := writing.Wait(); writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	} else if err != nil {
		return fmt.Errorf("its files can't be committed: %w", err)
	}
	m.Commit, err = m.git(nil, "rev-parse", "--verify", gitrefs.Main)
	m.refs = []gitrefs.Ref{{Name: gitrefs.Main, ID: m.Commit}}
	return err
}

// walk lists the files and links to commit, and notes what it leaves out. It goes one level at a time, so that it asks git once for each
// level what is ignored, and never enters an ignored folder. git add would instead drop the files of any repository inside the folder.
func (m *importer) walk(root string) (files []folderEntry, err error) {
	var ignored, unfit []string
	var size int64
	for folders := []string{"."}; len(folders) > 0; {
		var level []folderEntry
		for _, folder := range folders {
			entries, err := readDir(root, folder)
			if err != nil {
				return nil, err
			} else if len(entries) == 0 {
				unfit = append(unfit, folder)
			}
			level = append(level, entries...)
		}
		excluded, err := m.excluded(root, level)
		if err != nil {
			return nil, err
		}
		folders = nil
		for _, entry := range level {
			switch {
			case excluded[entry.path]:
				ignored = append(ignored, entry.path)
			case strings.EqualFold(entry.Name(), ".git"), entry.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
				unfit = append(unfit, entry.path)
			case entry.IsDir():
				folders = append(folders, entry.path)
			default:
				files = append(files, entry)
				size += entry.Size()
			}
		}
		if len(files)+len(folders) > maxFolderFiles || size > maxFolderBytes {
			return nil, fmt.Errorf("the folder is over the limit of %d files or %d GiB; list what the firm doesn't need in a .gitignore", maxFolderFiles, maxFolderBytes>>30)
		}
	}
	m.note("The firm doesn't get what the folder's .gitignore excludes", ignored)
	m.note("Git can't hold empty folders, special files or .git, so the firm doesn't get", unfit)
	return files, nil
}

func readDir(root, folder string) ([]folderEntry, error) {
	listed, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, err
	}
	entries := make([]folderEntry, len(listed))
	for i, entry := range listed {
		entries[i].path = path.Join(folder, entry.Name())
		if entries[i].FileInfo, err = entry.Info(); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// excluded returns the paths of the entries that the .gitignore files in root exclude.
func (m *importer) excluded(root string, entries []folderEntry) (map[string]bool, error) {
	// The "./" keeps git from reading a name that starts with a colon as a special pathspec.
	paths := lists.Map(entries, func(entry folderEntry) string { return "./" + entry.path + "\x00" })
	cmd := m.command(strings.NewReader(strings.Join(paths, "")), "--work-tree="+root, "check-ignore", "--no-index", "--stdin", "-z")
	cmd.Dir = root
	listing, err := output(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 { // Nothing is excluded.
		return nil, nil
	}
	excluded := map[string]bool{}
	for _, name := range splitAtNUL(listing) {
		excluded[strings.TrimPrefix(name, "./")] = true
	}
	return excluded, err
}

var quotePath = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// writeCommit writes the stream from which git fast-import makes one commit of the files.
func writeCommit(w io.Writer, root string, files []folderEntry) error {
	out := bufio.NewWriter(w) // Flush returns the first error of any write.
	fmt.Fprint(out, folderCommit)
	for _, file := range files {
		mode, content, err := readEntry(root, file)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "M %s inline \"%s\"\ndata %d\n%s\n", mode, quotePath.Replace(file.path), len(content), content)
	}
	return out.Flush()
}

// readEntry returns the mode and the content that git stores for a file or a link.
func readEntry(root string, file folderEntry) (mode string, content []byte, err error) {
	path := filepath.Join(root, file.path)
	if file.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(path)
		return "120000", []byte(target), err
	}
	mode = "100644"
	if file.Mode()&0o100 != 0 {
		mode = "100755"
	}
	content, err = os.ReadFile(path)
	return mode, content, err
}
