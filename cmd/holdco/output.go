package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/unicode/bidi"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/cmd/holdco/internal/console"
	"holdco/internal/apijson"
	"holdco/internal/termtext"
	"holdco/office"
)

func wantJSON(cmd *cobra.Command) bool {
	want, _ := cmd.Flags().GetBool("json") // The root command defines this flag for every command.
	return want
}

func writeJSON(w io.Writer, value any) error {
	compact, err := apijson.Marshal(value)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := json.Indent(&out, termtext.JSON(compact), "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, &out)
	return err
}

func writeJSONLine(w io.Writer, value any) error {
	line, err := apijson.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", termtext.JSON(line))
	}
	return err
}

// show prints a command's result. With --json it encodes value, and otherwise it calls text.
func show(cmd *cobra.Command, value any, text func(io.Writer)) error {
	if wantJSON(cmd) {
		return writeJSON(cmd.OutOrStdout(), value)
	}
	var out bytes.Buffer
	text(&out)
	_, err := out.WriteTo(cmd.OutOrStdout())
	return err
}

// showList prints a table with a row for each item. If there are no items, it prints the message in none to standard error.
func showList[T any](cmd *cobra.Command, items []T, none, header string, row func(T) []string) error {
	return show(cmd, items, func(w io.Writer) {
		if len(items) == 0 {
			note(cmd, "%s", none)
			return
		}
		printTable(w, items, header, row)
	})
}

// showEach is like showList for items that take several lines. It puts a blank line between items.
func showEach[T any](cmd *cobra.Command, items []T, none string, printItem func(io.Writer, T)) error {
	return show(cmd, items, func(w io.Writer) {
		if len(items) == 0 {
			note(cmd, "%s", none)
		}
		for i, item := range items {
			if i > 0 {
				fmt.Fprintln(w)
			}
			printItem(w, item)
		}
	})
}

// showLine is like show for a result whose text is one line. It escapes the line's control characters.
func showLine(cmd *cobra.Command, value any, format string, a ...any) error {
	return show(cmd, value, func(w io.Writer) { fmt.Fprintln(w, termtext.Line(fmt.Sprintf(format, a...))) })
}

// showRemoved reports that the thing named by the command's first argument is gone. The command's group, such as "image",
// says what kind of thing that was.
func showRemoved(cmd *cobra.Command, _ *emptypb.Empty) error {
	name := cmd.Flags().Arg(0)
	return showLine(cmd, map[string]any{"name": name, "removed": true}, "Removed %s %s.", cmd.Parent().Name(), name)
}

// note writes a line of progress or advice to standard error, where it stays apart from the command's result.
func note(cmd *cobra.Command, format string, a ...any) {
	console.Note(cmd.ErrOrStderr(), format, a...)
}

// printTable aligns rows under header, whose titles are separated by spaces.
func printTable[T any](w io.Writer, items []T, header string, row func(T) []string) {
	rows := [][]string{strings.Split(header, " ")}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	printColumns(w, rows)
}

// printColumns aligns rows by the width that their text takes in a terminal, where a Chinese character or an emoji fills two
// places and a combining mark none. text/tabwriter would count each as one.
func printColumns(w io.Writer, rows [][]string) {
	const gap = 2
	var widths []int
	lines := make([][]string, len(rows))
	for i, row := range rows {
		lines[i] = textsOf(row, func(cell string) string { return endRightToLeft(cmp.Or(termtext.Line(cell), "-")) })
		for column, cell := range lines[i] {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], uniseg.StringWidth(cell))
		}
	}
	for _, cells := range lines {
		var line strings.Builder
		for column, cell := range cells {
			line.WriteString(cell)
			if column < len(cells)-1 {
				line.WriteString(strings.Repeat(" ", widths[column]+gap-uniseg.StringWidth(cell)))
			}
		}
		fmt.Fprintln(w, line.String())
	}
}

// endRightToLeft puts an invisible left-to-right mark after text that has Arabic, Hebrew or the like. Without it, a terminal that
// lays out such text would take the numbers of the next columns for a part of it, and show them in reverse order.
func endRightToLeft(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool {
		properties, _ := bidi.LookupRune(r)
		return properties.Class() == bidi.R || properties.Class() == bidi.AL
	}) {
		return text + "\u200e"
	}
	return text
}

// textsOf returns the text of each item.
func textsOf[T any](items []T, text func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

type field struct{ label, value string }

// printFields prints aligned lines of "Label: value", and leaves out each field whose value is empty.
func printFields(w io.Writer, fields []field) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range fields {
		if f.value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", f.label, termtext.Line(f.value))
		}
	}
	table.Flush()
}

// printQuoted prints a worker's text with "|" before every line, so that the worker can't imitate holdco's own output.
func printQuoted(w io.Writer, text string) {
	fmt.Fprintf(w, "  | %s\n", indent(termtext.Block(text), "  | "))
}

// descriptor is a stream that has a file descriptor, such as standard output.
type descriptor interface{ Fd() uintptr }

// isTerminal reports whether a command's input or output is a terminal.
func isTerminal(stream any) bool {
	file, ok := stream.(descriptor)
	return ok && term.IsTerminal(int(file.Fd()))
}

// indent puts prefix before every line of text but the first.
func indent(text, prefix string) string {
	return strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix)
}

func dateTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.DateTime)
}

// elapsed returns "" unless both times are set.
func elapsed(start, end *timestamppb.Timestamp) string {
	if start == nil || end == nil {
		return ""
	}
	return end.AsTime().Sub(start.AsTime()).Round(100 * time.Millisecond).String()
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func costText(cost *float64) string {
	if cost == nil {
		return ""
	}
	return office.Dollars(*cost)
}

// untrusted wraps w for output from a sandbox or a worker. If w is a terminal, it escapes control characters, so that the output
// can't control the terminal. Otherwise it changes nothing. Call flush after the last write.
func untrusted(w io.Writer) (_ io.Writer, flush func() error) {
	if !isTerminal(w) {
		return w, func() error { return nil }
	}
	text := termtext.NewWriter(w)
	return text, text.Flush
}
