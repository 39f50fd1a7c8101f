// Package guestcmd defines the commands of holdco-guest that the office runs inside sandboxes: their names, arguments,
// exit statuses and output. It is shared by office/host, which runs the commands from a host, and office/guest, which
// implements them inside the sandbox.
package guestcmd

// Harness runs a worker's turns, speaking the protocol of package harnessrpc on standard input and output. Before its
// first turn, it ends any process that an interrupted turn has left running.
const Harness = "harness"

// MaxTurn is the most bytes in one line of Harness's input.
const MaxTurn = 8 << 20

// SavedFiles saves a worker's files or restores them. It takes "save TOKEN [SINCE]", which writes a layer to standard
// output, or "apply", which reads a layer from standard input.
const SavedFiles = "checkpoint"

// StatusUnknownBase is the exit status of "save TOKEN SINCE" if the sandbox doesn't remember the save named SINCE.
const StatusUnknownBase = 3

// Installed prints the WellKnownPrograms that the sandbox's image came with. It takes the name of the image.
const Installed = "installed"

// WellKnownPrograms are the programs that a worker is likely to try.
var WellKnownPrograms = []string{"bash", "git", "curl", "wget", "jq", "rg", "make", "gcc", "python3", "pip", "node", "npm", "go", "ruby",
	"cargo", "java", "sqlite3", "zip", "unzip", "chromium", "docker", "kubectl", "apt-get", "sudo"}
