package kubenode

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"holdco/internal/guestnet"
	"holdco/office/guestcmd"
)

// settings holds templates. writeSettings fills in each, and writes it under the same name in the node's Data folder.
//
//go:embed settings
var settings embed.FS

var upstreamPrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy",
	"coredns", "containerd", "ctr", "runc", "nft", "busybox"}

// pluginFolders are where Linux distributions install the CNI (container network) plug-ins.
var pluginFolders = []string{"/usr/lib/cni", "/usr/libexec/cni", "/usr/local/lib/cni", "/opt/cni/bin"}

// findPrograms returns the folder of the CNI plug-ins. If they or any of upstreamPrograms are missing, its error lists them.
func findPrograms() (plugins string, err error) {
	has := func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	}
	missing := slices.DeleteFunc(slices.Clone(upstreamPrograms), has)
	if i := slices.IndexFunc(pluginFolders, func(dir string) bool { return has(dir + "/ptp") }); i >= 0 {
		plugins = pluginFolders[i]
	} else {
		missing = append(missing, "the plug-ins of CNI")
	}
	if len(missing) > 0 {
		return "", fmt.Errorf(guestcmd.KubeMissing+" %s; for a VM use the image from `holdco image build kubernetes`, "+
			"and for `isolation: namespace` install them under /usr on the host, as docs/kubernetes.md shows", strings.Join(missing, ", "))
	}
	return plugins, nil
}

func (n *node) bootUpstream() (guestcmd.KubeCredentials, error) {
	plugins, err := findPrograms()
	if err != nil {
		return guestcmd.KubeCredentials{}, err
	}
	credentials, err := n.writeKeys()
	if err := errors.Join(err, n.writeSettings(plugins)); err != nil {
		return credentials, err
	}
	in := func(name string) string { return filepath.Join(n.Data, name) }
	// etcd need not fsync, since its data ends with the sandbox. A new sandbox is restored from the Kubernetes snapshot.
	n.supervise("etcd", "--data-dir", in("etcd"), "--unsafe-no-fsync", "--logger", "zap", "--log-level", "warn",
		"--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379", "--listen-peer-urls", "http://127.0.0.1:2380")
	n.supervise("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--bind-address", "127.0.0.1", "--advertise-address", guestnet.Guest.Addr().String(),
		"--disable-admission-plugins", "TaintNodesByCondition",
		"--authorization-mode", "RBAC", "--anonymous-auth=false", "--profiling=false", "--service-cluster-ip-range", "10.96.0.0/16",
		"--client-ca-file", in("ca.pem"), "--tls-cert-file", in("node.pem"), "--tls-private-key-file", in("node.key"), "--cert-dir", in("certs"),
		"--kubelet-client-certificate", in("node.pem"), "--kubelet-client-key", in("node.key"), "--kubelet-certificate-authority", in("ca.pem"),
		"--kubelet-preferred-address-types", "InternalIP", "--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", in("accounts.key"), "--service-account-signing-key-file", in("accounts.key"))
	n.supervise("containerd", "--config", in("containerd.toml"))
	if err := n.setUpNetwork(); err != nil {
		return credentials, err
	}
	if err := n.preload(); err != nil {
		return credentials, err
	}
	if err := n.await(func() bool { return apiReady(credentials) }); err != nil {
		return credentials, err
	}
	alone := []string{"--kubeconfig", in("kubeconfig"), "--leader-elect=false", "--secure-port", "0"}
	n.supervise("kubelet", "--config", in("kubelet.yaml"), "--kubeconfig", in("kubeconfig"), "--root-dir", in("kubelet"), "--cert-dir", in("certs"),
		"--hostname-override", "node", "--node-ip", guestnet.Guest.Addr().String())
	n.supervise("kube-controller-manager", append([]string{"--service-account-private-key-file", in("accounts.key"), "--root-ca-file", in("ca.pem"),
		"--flex-volume-plugin-dir", in("volumes"), "--kube-api-qps", "100", "--kube-api-burst", "200",
		// Turn eviction off: there is no other node to move pods to, and pausing the sandbox would get its pods evicted.
		"--controllers", "*,-node-lifecycle-controller,-taint-eviction-controller"}, alone...)...)
	n.supervise("kube-scheduler", alone...)
	n.supervise("kube-proxy", "--config", in("kube-proxy.yaml"))
	n.supervise("coredns", "-conf", in("Corefile"))
	return credentials, nil
}

func (n *node) writeSettings(plugins string) error {
	values := map[string]any{"Data": n.Data, "Reserved": n.Reserved, "SharesKernel": n.SharesKernel, "Plugins": plugins,
		"Address": guestnet.Guest.Addr(), "Gateway": guestnet.Gateway, "API": guestcmd.KubeAPI, "Image": guestcmd.KubeImage}
	templates, err := template.ParseFS(settings, "settings/*")
	if err != nil {
		return err
	}
	for _, t := range templates.Templates() {
		var text bytes.Buffer
		// The files are executable, because one of them, the CNI plug-in by-namespace, is a script.
		if err := errors.Join(t.Execute(&text, values), os.WriteFile(filepath.Join(n.Data, t.Name()), text.Bytes(), 0o700)); err != nil {
			return err
		}
	}
	// CNI needs its settings in one folder and its programs in another. The kubeconfig lets an operator use kubectl in the sandbox.
	for link, target := range map[string]string{
		n.Data + "/cni/pods.conflist": n.Data + "/pods.conflist", n.Data + "/bin/by-namespace": n.Data + "/by-namespace",
		n.Data + "/bin/loopback": plugins + "/loopback", "/root/.kube/config": n.Data + "/kubeconfig",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(target, link)); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) setUpNetwork() error {
	if !n.SharesKernel {
		// Ignore errors: a module may be built in, and a missing one causes an error when it is used.
		_ = runCommand("modprobe", "-a", "veth", "nf_conntrack", "nf_conntrack_netlink", "nft_chain_nat", "nft_ct", "nft_nat", "nft_masq",
			"nft_numgen", "nft_fib_ipv4", "nft_reject_ipv4")
	}
	return errors.Join(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0), runCommand("nft", "-f", filepath.Join(n.Data, "firewall.nft")))
}

// preload imports the image archives into containerd, so that they need no registry.
func (n *node) preload() error {
	archives, err := imageArchives(n.Data)
	if err != nil {
		return err
	}
	if err := n.await(func() bool { return runCommand("ctr", "version") == nil }); err != nil {
		return err
	}
	for _, archive := range archives {
		if err := runCommand("ctr", "--namespace", "k8s.io", "images", "import", archive); err != nil {
			return err
		}
	}
	return nil
}

// writeKeys creates a CA, whose key it discards, a key for signing service account tokens, and one certificate. All of the node's
// programs share that certificate, since they all run as the sandbox's root anyway.
func (n *node) writeKeys() (guestcmd.KubeCredentials, error) {
	var errs []error
	write := func(name, kind string, der []byte, err error) []byte {
		text := pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
		errs = append(errs, err, os.WriteFile(filepath.Join(n.Data, name), text, 0o600))
		return text
	}
	var keys [3]*ecdsa.PrivateKey
	for i := range keys {
		var err error
		if keys[i], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return guestcmd.KubeCredentials{}, err
		}
	}
	authority, own, accounts := keys[0], keys[1], keys[2]
	from, until := time.Now().Add(-24*time.Hour), time.Now().AddDate(10, 0, 0)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "cluster"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "node", Organization: []string{"system:masters"}}, NotBefore: from, NotAfter: until,
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), guestnet.Guest.Addr().AsSlice()},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}

	var c guestcmd.KubeCredentials
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, authority.Public(), authority)
	c.CA = write("ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, own.Public(), authority)
	c.Certificate = write("node.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalECPrivateKey(own)
	c.Key = write("node.key", "EC PRIVATE KEY", der, err)
	der, err = x509.MarshalECPrivateKey(accounts)
	write("accounts.key", "EC PRIVATE KEY", der, err)
	return c, errors.Join(errs...)
}
