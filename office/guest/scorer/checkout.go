package scorer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/office/internal/gitrefs"
)

// gitConfig is the configuration of $REPO. Git takes hooks and filters only from configuration, which a bundle doesn't carry. These
// settings also keep it from obeying a ref that replaces a commit, and from running in a repository that was planted in a submodule.
const gitConfig = `[core]
	repositoryformatversion = 0
	filemode = true
	bare = false
	useReplaceRefs = false
[diff]
	ignoreSubmodules = dirty
`

// checkOut makes a repository with all of a bundle's refs, and checks out commit. With no commit, the repository is empty.
//
// It writes the repository's few files itself. `git clone` would leave out hidden refs, and `git fetch` would need the bundle on the
// disk and start four more processes.
func checkOut(folder, commit string, bundle io.Reader) error {
	pack := bufio.NewReader(bundle)
	files := map[string]string{"HEAD": "ref: " + gitrefs.Main + "\n", "config": gitConfig}
	if commit != "" {
		refs, err := gitrefs.ReadHeader(pack)
		if err != nil {
			return fmt.Errorf("the stored repository can't be read, since %w", err)
		}
		files["packed-refs"] = packRefs(refs)
		if shallow := listShallow(refs); shallow != "" {
			files["shallow"] = shallow
		}
		if !slices.Contains(refs, gitrefs.Ref{Name: gitrefs.Main, ID: commit}) {
			files["HEAD"] = commit + "\n"
		}
	}
	gitDir := filepath.Join(folder, ".git")
	for _, name := range []string{"objects/pack", "refs/heads", "refs/tags"} {
		if err := os.MkdirAll(filepath.Join(gitDir, name), 0o755); err != nil {
			return err
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	if commit != "" {
		if err := git(folder, pack, "index-pack", "--stdin"); err != nil {
			return err
		}
		if err := git(folder, nil, "read-tree", "-u", "--reset", "HEAD"); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, pack)
	return err
}

// packRefs returns the text of a packed-refs file.
func packRefs(refs []gitrefs.Ref) string {
	var text strings.Builder
	for _, ref := range refs {
		if strings.HasPrefix(ref.Name, "refs/") {
			fmt.Fprintln(&text, ref.ID, ref.Name)
		}
	}
	return text.String()
}

// listShallow returns the text of the file that tells git which commits' parents are absent.
func listShallow(refs []gitrefs.Ref) string {
	var text strings.Builder
	for _, ref := range refs {
		if strings.HasPrefix(ref.Name, gitrefs.Shallow) {
			fmt.Fprintln(&text, ref.ID)
		}
	}
	return text.String()
}

func git(folder string, input io.Reader, args ...string) error {
	var output bytes.Buffer
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = folder, input, &output
	// An image's own configuration may define a filter, such as Git LFS's, that a .gitattributes file could select.
	cmd.Env = append(cmd.Environ(), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_NO_REPLACE_OBJECTS=1")
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("the sandbox lacks git; give the scorer an image that has it")
	case err != nil:
		return fmt.Errorf("git %s: %w: %.1000s", args[0], err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}
