//go:build full

package bench

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	chosen = flag.String("rows", "", "the rows to measure, separated by commas, or all")
	inside = flag.String("row", "", "the row that this process measures, having been sealed for it")
)

var rows = map[string]func(*testing.T){}

// row registers a benchmark. Each benchmark's file has `var _ = row("name", measure)`.
func row(name string, measure func(*testing.T)) bool { //nolint:unparam // The result lets `var _ =` call this.
	rows[name] = measure
	return true
}

// incompleteStatus is the exit status of a benchmark that skipped a measurement, for example because a program was missing.
const incompleteStatus = 3

var incomplete bool

// TestMain runs the benchmarks that the flag -rows names. Without that flag it runs only the ordinary tests, which check the
// reports' arithmetic.
func TestMain(m *testing.M) {
	flag.Parse()
	if *chosen != "" {
		os.Exit(measureRows(*chosen))
	}
	status := m.Run()
	if status == 0 && incomplete {
		status = incompleteStatus
	}
	os.Exit(status)
}

// TestRow runs one benchmark, in the child process that measureRows started for it.
func TestRow(t *testing.T) {
	if *inside == "" {
		t.Skip("make bench runs this")
	}
	prepareNamespaces(t)
	rows[*inside](t)
}

// measureRows runs the listed benchmarks. Each gets its own process, so that none inherits another's heap, ports or mounts.
func measureRows(list string) (status int) {
	all, names := slices.Sorted(maps.Keys(rows)), strings.Split(list, ",")
	if list == "all" {
		names = all
	}
	for _, name := range names {
		if rows[name] == nil {
			fmt.Fprintf(os.Stderr, "there is no row %q; choose from %s\n", name, strings.Join(all, ", "))
			return 2
		}
	}
	fmt.Println(hardware())
	var unmeasured, broken []string
	for _, name := range names {
		fmt.Printf("\n== %s (load average %s)\n", name, loadAverage())
		began := time.Now()
		var exit *exec.ExitError
		switch err := runSealed(append([]string{"-test.run=^TestRow$", "-test.timeout=30m", "-row=" + name}, flag.Args()...)); {
		case errors.As(err, &exit) && exit.ExitCode() == incompleteStatus:
			unmeasured = append(unmeasured, name)
		case err != nil:
			fmt.Println(err)
			broken = append(broken, name)
		}
		fmt.Printf("(%s)\n", time.Since(began).Round(time.Second))
	}
	if len(unmeasured) > 0 {
		fmt.Println("\nNOT MEASURED IN FULL:", strings.Join(unmeasured, ", "))
	}
	if len(broken) > 0 {
		fmt.Println("\nBROKEN:", strings.Join(broken, ", "))
		return 1
	}
	return 0
}

// missing prints that a measurement is left out for lack of the thing named in what, and how to get it. The benchmark continues.
func missing(what, how string) {
	fmt.Printf("!! NOT MEASURED: this needs %s. %s\n", what, how)
	incomplete = true
}

// findProgram returns the path of a program. If there is none, it prints how to get it and returns "".
func findProgram(name, how string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		missing(name+" on PATH", how)
		return ""
	}
	return path
}

// needProgram is like findProgram, but skips the benchmark if the program is missing.
func needProgram(t *testing.T, name, how string) string {
	path := findProgram(name, how)
	if path == "" {
		t.SkipNow()
	}
	return path
}

// needRoot skips the benchmark unless it runs as the machine's real root. Being root in a user namespace is not enough.
func needRoot(t *testing.T) {
	if !realRoot() {
		missing("root", "Run make bench as root.")
		t.SkipNow()
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
