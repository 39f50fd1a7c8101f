package export

import (
	"context"
	"fmt"
	"io"
	"strings"

	"holdco/api"
)

// writePulls writes each pull request with its diff, as JSON and as a patch. It holds one diff at a time.
func (x *exporter) writePulls(ctx context.Context) error {
	for _, listed := range x.Pulls {
		pull, err := x.ReadPull(ctx, listed)
		if err != nil {
			return err
		}
		name := "pulls/" + pull.GetId()
		if err := x.writeJSON(name+".json", pull); err != nil {
			return err
		}
		// A program that opens P1.patch must never be given a part of it.
		if DiffGaps(pull.GetDiff()) != "" {
			name += ".partial"
			x.index.Caveats.add("The diff of " + pull.GetId() + " is not whole; git.bundle has its commits")
		}
		err = x.writeFile(name+".patch", unknownSize, func(w io.Writer) error {
			_, err := io.WriteString(w, patchText(pull.GetDiff()))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// DiffGaps says in words what a diff leaves out. It returns "" only for a whole diff.
func DiffGaps(diff *api.Diff) string {
	var gaps []string
	omitted := 0
	for _, f := range diff.GetFiles() {
		if f.GetOmitted() != "" {
			omitted++
		}
	}
	if omitted > 0 {
		gaps = append(gaps, fmt.Sprintf("the content of %d of the listed files is left out", omitted))
	}
	if diff == nil || diff.GetIncomplete() {
		gaps = append(gaps, "more may have changed than is listed")
	}
	return strings.Join(gaps, ", and ")
}

// patchText writes a diff in the form that `git apply` reads. What is left out is named at the top, where git skips it.
func patchText(diff *api.Diff) string {
	var notes, patch strings.Builder
	if gaps := DiffGaps(diff); gaps != "" {
		fmt.Fprintf(&notes, "This patch is NOT WHOLE: %s.\n", gaps)
	}
	for _, f := range diff.GetFiles() {
		if f.GetOmitted() != "" {
			fmt.Fprintf(&notes, "Left out (%s): %s\n", f.GetOmitted(), quotePath(f.GetPath()))
		} else {
			writeFilePatch(&patch, f.GetPath(), f.GetOldMode(), f.GetNewMode(), f.GetPatch())
		}
	}
	return notes.String() + patch.String()
}

func writeFilePatch(w *strings.Builder, path, oldMode, newMode, hunks string) {
	from, to := quotePath("a/"+path), quotePath("b/"+path)
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	switch {
	case oldMode == "":
		from = "/dev/null"
		fmt.Fprintf(w, "new file mode %s\n", newMode)
	case newMode == "":
		to = "/dev/null"
		fmt.Fprintf(w, "deleted file mode %s\n", oldMode)
	case oldMode != newMode:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", oldMode, newMode)
	}
	if hunks != "" {
		fmt.Fprintf(w, "--- %s\n+++ %s\n%s", from, to, hunks)
	}
}

// quotePath quotes a path as git does, so that no name of a file can pass for a line of the patch.
func quotePath(path string) string {
	var quoted strings.Builder
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(path) && !strings.Contains(path, " ") {
		return path
	}
	return `"` + quoted.String() + `"`
}
