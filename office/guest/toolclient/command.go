package toolclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/pflag"

	"holdco/internal/yamlfile"
	"holdco/office/internal/toolrpc"
)

// fileArgument is the argument that names a file in the sandbox. The office resolves a relative path from the workspace, but a
// shell's user expects the current folder, so the path is made absolute here.
const fileArgument = "file"

// RunCommand implements the shell command `office TOOL --ARGUMENT VALUE...`. It returns the exit status: 0 for success, 1 if the call
// was refused or failed, and 2 for wrong usage.
//
// Two more forms are for a harness's hooks. `office --failed TOOL` tells the office that a call of TOOL failed, and `office
// --blocked` prints the connections that the policy has recently blocked.
func RunCommand(ctx context.Context, o toolrpc.Host, args []string, stdout, stderr io.Writer) int {
	fail := func(status int, why any) int {
		fmt.Fprintln(stderr, "office:", why)
		return status
	}
	wrongCall := func(why error) int {
		return fail(2, errors.Join(why, o.ReportFailure(ctx, args[0])))
	}
	switch {
	case len(args) == 2 && args[0] == "--failed":
		if err := o.ReportFailure(ctx, args[1]); err != nil {
			return fail(1, err)
		}
		return 0
	case len(args) == 1 && args[0] == "--blocked":
		text, err := o.Blocked(ctx)
		if err != nil {
			return fail(1, err)
		}
		fmt.Fprint(stdout, text)
		return 0
	}
	list, err := o.Tools(ctx)
	if err != nil {
		return fail(1, err)
	}
	if len(args) == 0 || slices.Contains([]string{"help", "-h", "--help"}, args[0]) {
		printTools(stdout, list)
		return 0
	}
	tool, err := find(list, underscored(args[0]))
	if err != nil {
		return wrongCall(err)
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(tool.Schema, &schema); err != nil {
		return fail(1, fmt.Errorf("read the schema of %s: %w", tool.Name, err))
	}
	arguments, err := parseFlags(&schema, args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		printArguments(stdout, tool, &schema)
		return 0
	}
	if err != nil {
		return wrongCall(fmt.Errorf("%w; see `office %s --help`", err, tool.Name))
	}
	switch text, refused, err := o.Call(ctx, tool.Name, arguments); {
	case err != nil:
		return fail(1, err)
	case refused:
		return fail(1, text)
	default:
		fmt.Fprintln(stdout, strings.TrimRight(text, "\n"))
		return 0
	}
}

func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }

func find(list []toolrpc.Tool, name string) (toolrpc.Tool, error) {
	var names []string
	for _, t := range list {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return toolrpc.Tool{}, yamlfile.OneOf("tool", name, names...)
}

func parseFlags(schema *jsonschema.Schema, args []string) (json.RawMessage, error) {
	flags := pflag.NewFlagSet("office", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(underscored(name))
	})
	values := map[string]any{}
	for name, property := range schema.Properties {
		flags.Func(name, "", func(text string) (err error) {
			earlier, repeated := values[name]
			switch {
			case property.Type == "array":
				list, _ := earlier.([]string)
				values[name] = append(list, text)
			case repeated:
				err = errors.New("it takes one value")
			default:
				values[name], err = parseValue(name, property.Type, text)
			}
			return err
		})
	}
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("%s belongs to no argument; put quotes around a value with spaces", yamlfile.Quote(flags.Arg(0)))
	}
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(values)
	return json.RawMessage(data.String()), err
}

// parseValue converts a flag's text to the schema's type. It passes on text that it can't convert, for the office to accept or
// refuse.
func parseValue(name, kind, text string) (any, error) {
	var count yamlfile.Count
	switch {
	case kind == "integer" && count.UnmarshalText([]byte(text)) == nil:
		return count, nil
	case kind == "number":
		if n, ok := yamlfile.Number(text); ok {
			return n, nil
		}
	case kind == "boolean" && strings.HasPrefix(text, "--"): // The value is missing, so pflag took the next flag as the value.
		return nil, errors.New("write true or false")
	case kind == "boolean":
		if yes, err := strconv.ParseBool(text); err == nil {
			return yes, nil
		}
	case name == fileArgument && text != "":
		return filepath.Abs(text)
	}
	return text, nil
}

func printTools(w io.Writer, list []toolrpc.Tool) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "usage: office TOOL [--ARGUMENT VALUE]...\n       office TOOL --help\n\n")
	for _, t := range list {
		fmt.Fprintf(table, "  %s\t%s\n", t.Name, t.Description)
	}
	_ = table.Flush() // There is nowhere to report a failure to print.
}

func printArguments(w io.Writer, t toolrpc.Tool, schema *jsonschema.Schema) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "usage: office %s [--ARGUMENT VALUE]...\n%s\n\n", t.Name, t.Description)
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property, notes := schema.Properties[name], []string{"optional"}
		if slices.Contains(schema.Required, name) {
			notes[0] = "required"
		}
		if property.Type == "array" {
			notes = append(notes, "may be repeated")
		}
		if property.Type == "boolean" {
			notes = append(notes, "true or false")
		}
		if property.Enum != nil {
			notes = append(notes, fmt.Sprint("one of ", property.Enum))
		}
		fmt.Fprintf(table, "  --%s\t%s\t%s\n", strings.ReplaceAll(name, "_", "-"), strings.Join(notes, ", "), property.Description)
	}
	_ = table.Flush() // There is nowhere to report a failure to print.
}
