package vmboot

import (
	"flag"
	"fmt"
	"io"
)

// Command is the command of holdco-guest that is a VM's init.
const Command = "vm"

// Options is what the host tells a VM's init through the kernel's command line. Every guest process can read them.
type Options struct {
	// Root lets commands ask to run as root, and Exec lets them run programs that they wrote.
	Root, Exec bool
	// Pids and CPUs bound all commands together. Zero asks for no limit.
	Pids int64
	CPUs float64
	// Serial says that the channel arrives on a virtio serial port, and not by vsock.
	Serial bool
	// Builtin says that a third disk holds holdco-builtin.
	Builtin bool
}

// KernelArgs returns the end of a kernel's command line, which starts Command with these options.
func (o Options) KernelArgs() string {
	return fmt.Sprintf("rdinit=%s -- %s -root=%t -exec=%t -pids=%d -cpus=%g -serial=%t -builtin=%t",
		Init, Command, o.Root, o.Exec, o.Pids, o.CPUs, o.Serial, o.Builtin)
}

// ParseOptions reads the arguments that follow Command.
func ParseOptions(args []string) (Options, error) {
	var o Options
	flags := flag.NewFlagSet(Command, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.Root, "root", false, "")
	flags.BoolVar(&o.Exec, "exec", false, "")
	flags.BoolVar(&o.Serial, "serial", false, "")
	flags.BoolVar(&o.Builtin, "builtin", false, "")
	flags.Int64Var(&o.Pids, "pids", 0, "")
	flags.Float64Var(&o.CPUs, "cpus", 0, "")
	if err := flags.Parse(args); err != nil {
		return Options{}, err
	}
	if flags.NArg() > 0 {
		return Options{}, fmt.Errorf("%q is not an option", flags.Arg(0))
	}
	return o, nil
}
