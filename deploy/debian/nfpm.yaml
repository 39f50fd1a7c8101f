# `make deb` reads this. The files are those of `make install`.
name: holdco
arch: ${ARCH}
version: ${VERSION}
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  simulated companies of AI workers, in sandboxes across hosts
  Holdco gives each worker a microVM, and decides outside it what the worker
  may reach. This package has the server, the agent and the client.
depends: [ca-certificates, git, curl]
recommends: [e2fsprogs]
suggests: [mmdebstrap, squashfs-tools-ng, debian-archive-keyring, qemu-system-x86, runsc]
contents:
  - {src: bin/deb/usr, dst: /usr, type: tree}
  - {src: bin/deb/etc/needrestart/conf.d/holdco.conf, dst: /etc/needrestart/conf.d/holdco.conf, type: config}
  - {src: LICENSE, dst: /usr/share/doc/holdco/copyright, file_info: {mode: 0644}}
scripts:
  postinstall: deploy/debian/postinst
  preremove: deploy/debian/prerm
  postremove: deploy/debian/postrm
