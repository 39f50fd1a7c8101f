package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/office/specfile"
)

func initFirmCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented firm file, which runs as it is",
		Long:  "Write a commented firm file, which runs as it is, with no key.\nFILE is firm.yaml by default, and - is standard output. No file is ever replaced.",
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, "firm.yaml")[0]
			if path == "-" {
				_, err := io.WriteString(cmd.OutOrStdout(), specfile.Template)
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return usageerror.Errorf("%s exists already; name another file, or remove that one", path)
			} else if err != nil {
				return err
			}
			_, err = io.WriteString(file, specfile.Template)
			if err = errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			return show(cmd, map[string]any{"path": path}, func(w io.Writer) {
				fmt.Fprintf(w, "Wrote %s. Edit it, and run: holdco firm start %[1]s --wait\n", termtext.Line(path))
			})
		},
	}
}
