package record

// This file defines the kinds of event that servers and agents write. Netguard's kinds are in traffic.go, and the office has its own.

// These kinds of event say whether the record may lack some events.
const (
	KindOpened = "record_opened"
	// KindClosed is the last event of an agent that stops cleanly. It has an empty detail.
	KindClosed = "record_closed"
	KindLost   = "record_dropped"
	KindGap    = "record_gap"
)

// These kinds of event are about a sandbox and the commands that run in it.
const (
	KindSandbox      = "sandbox"
	KindCredential   = "credential"
	KindExec         = "exec"
	KindOperatorExec = "operator_exec"
	KindRun          = "run"
	KindRunOutput    = "run_output"
)

// Opened is the first event that an agent writes each time that it starts.
type Opened struct {
	// Whole is whether the previous agent process closed the record cleanly. If not, the events just before this one may be missing.
	Whole bool `json:"whole"`
	// Copy is set when the agent runs from an outdated copy of its data folder. See Log.Rechain.
	Copy bool `json:"copy,omitzero"`
}

func (Opened) Kind() string { return KindOpened }

// Lost counts the events of one sandbox that its host dropped, because it could neither write them nor keep them in memory.
type Lost struct {
	Events int            `json:"events"`
	ByKind map[string]int `json:"kinds"`
}

func (Lost) Kind() string { return KindLost }

// Gap is written by the servers, once for each sandbox of a host whose record may lack some events.
type Gap struct {
	Host string `json:"host"`
	// After is the sequence number of the host's last event before the gap.
	After  uint64 `json:"after"`
	Reason string `json:"reason"`
}

func (Gap) Kind() string { return KindGap }

// SandboxState is written when a sandbox's host reports a new state for it.
type SandboxState struct {
	State      string   `json:"state"`
	Reason     string   `json:"reason"`
	ID         string   `json:"id"`
	Epoch      uint64   `json:"epoch"`
	Driver     string   `json:"driver"`
	Isolation  string   `json:"isolation"`
	Unenforced []string `json:"unenforced"`
}

func (SandboxState) Kind() string { return KindSandbox }

// Credential holds the hash of a password or placeholder that a sandbox was given, so that its use elsewhere can be detected.
type Credential struct {
	What   string `json:"what"`
	SHA256 string `json:"sha256"`
}

func (Credential) Kind() string { return KindCredential }

// Fenced says why an agent has cut a sandbox off from the outside.
type Fenced struct {
	Reason string `json:"reason"`
}

func (Fenced) Kind() string { return "fenced" }

// Tunnel is written when a connection from a sandbox to a sandbox on another host closes. Sent and Received count bytes.
type Tunnel struct {
	Route     string `json:"route"`
	ToHost    string `json:"to_host"`
	ToSandbox string `json:"to_sandbox"`
	Sent      int64  `json:"sent"`
	Received  int64  `json:"received"`
}

func (Tunnel) Kind() string { return "tunnel" }

// Exec is the policy's decision on a program that is starting in a sandbox.
type Exec struct {
	Decision
	// ReportedBy is "guest", because the host knows of the program only from code inside the sandbox.
	ReportedBy string   `json:"reported_by"`
	Program    string   `json:"program"`
	Args       []string `json:"args"`
	ArgsCut    bool     `json:"args_cut,omitzero"`
	User       string   `json:"user"`
	// File is Program with symbolic links resolved, and Matched is the path that the rule matched. Each is empty if it equals Program.
	File    string `json:"file,omitzero"`
	Matched string `json:"matched,omitzero"`
}

func (Exec) Kind() string { return KindExec }

// OperatorExec is a command that an operator started in a sandbox.
type OperatorExec struct {
	ID   string   `json:"id"`
	Args []string `json:"args"`
	Root bool     `json:"root"`
}

func (OperatorExec) Kind() string { return KindOperatorExec }

// Run is the first event of a `holdco run`, which runs one command in a sandbox on the user's machine.
type Run struct {
	Args       []string `json:"args"`
	Machine    string   `json:"machine"`
	Driver     string   `json:"driver"`
	Isolation  string   `json:"isolation"`
	Unenforced []string `json:"unenforced"`
	Mounts     []string `json:"mounts"`
}

func (Run) Kind() string { return KindRun }

// RunOutput is the last event of a `holdco run`.
type RunOutput struct {
	Status        int    `json:"status"`
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	EventsDropped int    `json:"events_dropped"`
	// Reason says why the command timed out or could not be run.
	Reason string `json:"reason,omitzero"`
}

func (RunOutput) Kind() string { return KindRunOutput }
