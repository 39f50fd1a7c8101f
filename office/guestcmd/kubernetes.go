package guestcmd

import (
	"crypto/tls"
	"crypto/x509"
)

// Kubernetes controls the one-node Kubernetes in a firm's Kubernetes sandbox. It takes one of the subcommands below.
const Kubernetes = "kubernetes"

const (
	// KubeStart takes the bytes of memory that pods may use. It starts the node, unless that is already running, and prints
	// KubeCredentials as JSON once the API answers. The node keeps running after the command exits.
	KubeStart = "start"
	// KubeTrunk serves a channel trunk (many connections over one stream) on standard input and output. Each connection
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
