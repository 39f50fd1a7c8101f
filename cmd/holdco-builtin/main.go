// Holdco-builtin runs the turns of a worker whose harness is builtin, and sends a judge's request. It runs in a sandbox, and so is untrusted.
// It links the providers' large SDKs, and so is separate from holdco-guest, which starts several times for each sandbox.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"holdco/office/guest/harness"
	"holdco/office/guest/harness/builtin"
	"holdco/office/guestcmd"
)

func main() {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve() error {
	if len(os.Args) == 2 && os.Args[1] == guestcmd.Judge {
		return builtin.Judge(context.Background(), harness.NewWorker(), os.Stdin, os.Stdout)
	}
	start, err := readStart(os.Args[1:])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	worker := harness.NewWorker()
	worker.Builtin = builtin.RunTurn
	return worker.Serve(ctx, io.MultiReader(bytes.NewReader(start), os.Stdin), os.Stdout)
}

// readStart returns the input that holdco-guest had already read when it replaced itself with this program. The only argument is
// the descriptor of a file that holds that input.
func readStart(args []string) ([]byte, error) {
	fd, err := strconv.ParseUint(strings.Join(args, " "), 10, 31)
	if err != nil {
		return nil, errors.New("holdco-guest runs this program itself; the one for people is holdco")
	}
	file := os.NewFile(uintptr(fd), "the start of the input")
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, guestcmd.MaxTurn))
}
