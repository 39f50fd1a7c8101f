// Package job is for tests only. It defines how package kvmhost tells the emulated host's init which program to run.
package job

// File is the path, inside the emulated host, of the Job as JSON.
const File = "/opt/kvmhost/job.json"

// The serial ports on which init sends the job's output, and then its wait status in decimal. Port 0 is the console.
const (
	OutputPort = 1
	StatusPort = 2
)

// Job is the one program that the host runs.
type Job struct {
	Args, Env []string
	Dir       string
}
