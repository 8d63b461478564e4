#!/bin/bash
# Builds the Linux guest's vmlinuz and initrd, unless they are cached, and prints their folder.
# The kernel is unpacked, never installed. Exit code 69: this machine lacks the means.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cache=$(realpath "$here/../..")/.lab_cache
out=$cache/linux-$(cat "$here/linux-guest.sh" "$here/linux-init.sh" | sha256sum | cut -c-12)

lacking() {
  echo "$1"
  exit 69
}

build() {
  local busybox kernel
  for program in apt-get cpio; do command -v $program >/dev/null || lacking $program; done
  busybox=$(command -v busybox) && ! ldd "$busybox" >/dev/null 2>&1 || lacking busybox-static
  mkdir -p "$cache"
  work=$(mktemp -d -p "$cache")
  trap 'rm -rf "$work"' EXIT
  cd "$work"

  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ && !n++ {print $2}') &&
    [ "$kernel" ] && apt-get download -qq -o APT::Sandbox::User=root "$kernel" qemu-guest-agent >&2 ||
    lacking "apt-get to download linux-image-cloud-amd64"
  for package in ./*.deb; do dpkg -x "$package" kernel; done

  mkdir -p out root/{bin,dev,proc,sys,modules}
  cp kernel/boot/vmlinuz-* out/vmlinuz
  cp "$busybox" root/bin/busybox
  cp kernel/usr/sbin/qemu-ga root/bin/
  ldd root/bin/qemu-ga | grep -o '/[^ ]*' | xargs cp --parents -L -t root
  install "$here/linux-init.sh" root/init
  local order=10 # They are loaded in this order. One that is built in has no file.
  for module in virtio_ring virtio virtio_pci_{legacy,modern}_dev virtio_{pci,blk,console} \
    button evdev efivarfs; do
    find kernel -name "$module.ko*" -exec cp {} "root/modules/$((order++))-$module" \;
  done
  (cd root && find . | cpio -o -H newc --quiet) >out/initrd
  mv -T out "$out" || [ -d "$out" ] # Another test run may have been quicker.
}

[ -d "$out" ] || build
echo "$out"
