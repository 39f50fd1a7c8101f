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

// row adds one to the table. Its file has `var _ = row("name", measure)`.
func row(name string, measure func(*testing.T)) bool { //nolint:unparam // A declaration can call only what has a result.
	rows[name] = measure
	return true
}

// lacking is the exit status of a row that left something unmeasured.
const lacking = 3

var incomplete bool

// TestMain without -rows runs only the tests of the arithmetic.
func TestMain(m *testing.M) {
	flag.Parse()
	if *chosen != "" {
		os.Exit(measureRows(*chosen))
	}
	status := m.Run()
	if status == 0 && incomplete {
		status = lacking
	}
	os.Exit(status)
}

// TestRow is the process of one row.
func TestRow(t *testing.T) {
	if *inside == "" {
		t.Skip("make bench runs this")
	}
	furnish(t)
	rows[*inside](t)
}

// measureRows gives each row a process of its own, so that none inherits another's heap, ports or mounts.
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
		case errors.As(err, &exit) && exit.ExitCode() == lacking:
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

// missing says that something goes unmeasured for lack of what, and how to get it. The row goes on.
func missing(what, how string) {
	fmt.Printf("!! NOT MEASURED: this needs %s. %s\n", what, how)
	incomplete = true
}

// peer returns the path of a program, or "" having said how to get it.
func peer(name, how string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		missing(name+" on PATH", how)
		return ""
	}
	return path
}

// needPeer is peer for a program without which the row ends.
func needPeer(t *testing.T, name, how string) string {
	path := peer(name, how)
	if path == "" {
		t.SkipNow()
	}
	return path
}

// needRoot ends a row for which the root of a user namespace won't do.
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
