package kubenode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"holdco/internal/guestnet"
	"holdco/office/guestcmd"
)

// bootK3s starts k3s. It disables the add-ons that would let the dev namespace reach prod, or that would need to pull an image.
func (n *node) bootK3s() (credentials guestcmd.KubeCredentials, err error) {
	if n.SharesKernel {
		return credentials, errors.New("k3s runs only in a VM; take it off this host, which then needs the upstream programs, or use `isolation: vm`")
	}
	images := filepath.Join(n.Data, "agent", "images")
	archives, err := imageArchives(n.Data)
	err = errors.Join(err, os.MkdirAll(images, 0o700))
	for _, archive := range archives {
		err = errors.Join(err, os.Symlink(archive, filepath.Join(images, filepath.Base(archive))))
	}
	if err != nil {
		return credentials, err
	}
	n.supervise("k3s", "server", "--data-dir", n.Data, "--node-name", "node", "--node-ip", guestnet.Guest.Addr().String(), "--pause-image", guestcmd.KubeImage,
		"--disable", "traefik,servicelb,metrics-server,local-storage", "--disable-helm-controller", "--flannel-backend", "host-gw",
		"--kubelet-arg", "pod-max-pids=512", "--kubelet-arg", fmt.Sprint("kube-reserved=memory=", n.Reserved))
	read := func(name string) []byte {
		data, _ := os.ReadFile(filepath.Join(n.Data, "server", "tls", name)) // k3s may not have written it yet.
		return data
	}
	err = n.await(func() bool {
		credentials = guestcmd.KubeCredentials{CA: read("server-ca.crt"), Certificate: read("client-admin.crt"), Key: read("client-admin.key")}
		return apiReady(credentials)
	})
	return credentials, err
}
