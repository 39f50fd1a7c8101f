// Package kubenode runs a one-node Kubernetes inside a sandbox, as its root: k3s if the sandbox has it, and
// otherwise the upstream programs. It sets up the machine and no object of the API, and nothing outside
// relies on what it says.
package kubenode
