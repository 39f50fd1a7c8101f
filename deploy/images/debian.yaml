# A small Debian with what the builtin harness and a firm's git need.
suite: bookworm
kernel: linux-image-cloud-amd64
packages:
  - ca-certificates
  - curl
  - e2fsprogs
  - git
  - iproute2
  - kmod
  - less
  - mawk
  - procps
