# init/mqm/package runs nfpm on this, with the files for /opt/barge laid out in $TREE.
name: barge-mqm
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
maintainer: The Barge project
license: Apache-2.0
description: |-
  IBM MQ's commands and programming interface, for Barge
  It is all in /opt/barge/mqm, so it does not disturb an installation of IBM MQ.
  Source /opt/barge/mqm/bin/setmqenv to use it.
contents:
  - { src: "${TREE}", dst: /opt/barge, type: tree, expand: true }
  - { src: "${COPYRIGHT}", dst: /usr/share/doc/barge-mqm/copyright, expand: true }
# The commands are links to barge, and an older one does not answer to their names.
overrides:
  deb:
    depends: ["barge (>= ${PACKAGE_VERSION})"]
  rpm:
    depends: ["barge >= ${PACKAGE_VERSION}"]
