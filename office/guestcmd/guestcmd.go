// Package guestcmd defines the commands of holdco-guest that the office runs inside sandboxes: their names, arguments,
// exit statuses and output. It is shared by office/host, which runs the commands from a host, and office/guest, which
// implements them inside the sandbox.
package guestcmd

import (
	"crypto/tls"
	"crypto/x509"
)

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

// Kubernetes controls the one-node Kubernetes in a firm's Kubernetes sandbox. It takes one of the subcommands below.
const Kubernetes = "kubernetes"

const (
	// KubeStart takes the bytes of memory that pods may use. It starts the node, unless that is already running, and prints
	// KubeCredentials as JSON once the API answers. The node keeps running after the command exits.
	KubeStart = "start"
	// KubeTrunk multiplexes many connections over standard input and output. Each connection
	// begins with a line that gives the address to dial. The command exits when the node does, and prints the node's log.
	KubeTrunk = "trunk"
	// KubeLog prints the end of the log of each of the node's programs.
	KubeLog = "log"
)

const (
	// KubeAPI is the address of the API server inside the sandbox.
	KubeAPI = "127.0.0.1:6443"
	// KubeImage is an image that every node has. It holds the sandbox's static busybox, and sleeps unless given a command.
	KubeImage = "holdco.internal/busybox:1"
	// KubeMissing begins the error of a node whose programs are not installed. `holdco doctor` looks for it.
	KubeMissing = "the sandbox lacks"
)

// KubeCredentials are the API server's certificate authority, and an administrator's certificate and key, in PEM.
type KubeCredentials struct{ CA, Certificate, Key []byte }

// TLS returns the configuration with which an administrator connects to the API server.
func (c KubeCredentials) TLS() (*tls.Config, error) {
	pair, err := tls.X509KeyPair(c.Certificate, c.Key)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: "localhost", MinVersion: tls.VersionTLS12}, err
}
