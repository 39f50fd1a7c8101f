# A firm's one-node cluster, from the upstream programs. With git and kubectl, it serves the firm's workers too.
suite: bookworm
kernel: linux-image-cloud-amd64
packages:
  - busybox-static
  - ca-certificates
  - containerd
  - containernetworking-plugins
  - curl
  - e2fsprogs
  - git
  - iproute2
  - kmod
  - mawk
  - mount
  - nftables
  - procps
  - runc
# Later kubelets refuse Debian 12's containerd.
conda:
  - coredns
  - etcd
  - kubernetes-client=1.34
  - kubernetes-node=1.34
  - kubernetes-server=1.34
links:
  coredns: /opt/conda/bin/coredns
  etcd: /opt/conda/bin/etcd
  kube-apiserver: /opt/conda/bin/kube-apiserver
  kube-controller-manager: /opt/conda/bin/kube-controller-manager
  kube-proxy: /opt/conda/bin/kube-proxy
  kube-scheduler: /opt/conda/bin/kube-scheduler
  kubectl: /opt/conda/bin/kubectl
  kubelet: /opt/conda/bin/kubelet
