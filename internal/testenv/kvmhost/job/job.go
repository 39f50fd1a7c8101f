// Package job is what package kvmhost and the emulated host's init agree on. It has no behaviour.
package job

// File holds the Job in JSON, inside the host.
const File = "/opt/kvmhost/job.json"

// The serial ports after the console: the job's output, and then its wait status in decimal.
const (
	OutputPort = 1
	StatusPort = 2
)

// Job is the one program that the host runs.
type Job struct {
	Args, Env []string
	Dir       string
}
