package guest

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"

	"holdco/internal/channel"
	"holdco/internal/filetree"
)

// PackMain is channel.PackCommand.
func PackMain(args []string) int {
	if len(args) != 1 {
		return fileStatus(errors.New("usage: " + channel.PackCommand + " PATH"))
	}
	out := bufio.NewWriterSize(os.Stdout, 32<<10)
	err := filetree.Pack(out, args[0], func(name, why string) { fmt.Fprintf(os.Stderr, "%.200q is left out: %s\n", name, why) })
	if err == nil {
		err = out.Flush()
	}
	return fileStatus(err)
}

// UnpackMain is channel.UnpackCommand. The sandbox's disk is what bounds it.
func UnpackMain(args []string) int {
	if len(args) != 2 {
		return fileStatus(errors.New("usage: " + channel.UnpackCommand + " PATH NAME"))
	}
	options := filetree.Options{MaxBytes: math.MaxInt64, AnyLinks: true, Replaced: func(path string) { fmt.Fprintf(os.Stderr, "%.200q is replaced\n", path) }}
	return fileStatus(filetree.Unpack(bufio.NewReaderSize(os.Stdin, 32<<10), args[0], args[1], options))
}
