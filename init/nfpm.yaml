# init/package runs nfpm on this, with the files for /usr laid out in $TREE.
name: barge
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
maintainer: The Barge project
license: Apache-2.0
description: |-
  Store-and-forward queue manager
  Barge stores messages at one site and delivers them at another, once and in
  order. Either end can be a System V queue.
contents:
  - { src: "${TREE}", dst: /usr, type: tree, expand: true }
  - { src: init/sysctl.conf, dst: /etc/sysctl.d/60-barge.conf, type: config|noreplace, file_info: { mode: 0644 } }
scripts:
  preinstall: init/scripts/add-user
  postinstall: init/scripts/after-install
  preremove: init/scripts/before-remove
  postremove: init/scripts/after-remove
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/usr/sbin/useradd]
