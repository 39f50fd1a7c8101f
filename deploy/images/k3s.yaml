# A firm's one-node cluster, from k3s. No test builds or boots it: the tested image is kubernetes.
suite: bookworm
kernel: linux-image-cloud-amd64
packages:
  - busybox-static
  - ca-certificates
  - curl
  - e2fsprogs
  - git
  - iproute2
  - iptables
  - kmod
  - mawk
  - mount
  - procps
# k3s as kubectl would unpack itself into each worker's home, and so into its checkpoints.
conda:
  - kubernetes-client=1.34
downloads:
  - url: https://github.com/k3s-io/k3s/releases/download/v1.34.3%2Bk3s1/k3s
    checksums: https://github.com/k3s-io/k3s/releases/download/v1.34.3%2Bk3s1/sha256sum-amd64.txt
links:
  kubectl: /opt/conda/bin/kubectl
