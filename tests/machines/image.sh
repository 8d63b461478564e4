#!/bin/bash
# Builds a whole Debian 12 host (disk.img, vmlinuz and initrd), unless it is cached, and prints its
# folder. Arguments are further packages. Exit code 69: this machine lacks the means.
set -euo pipefail
cache=$(realpath "$(dirname "$0")/../..")/.lab_cache
out=$cache/machine-$({ cat "$0" && echo "$*"; } | sha256sum | cut -c-12)

packages=(
  linux-image-amd64 systemd-sysv udev dbus kmod procps iproute2 nftables qemu-guest-agent
  libvirt-daemon-system libvirt-clients qemu-system-x86 qemu-utils fence-agents
  python3 python3-venv openssl ca-certificates redis-server redis-sentinel openssh-server
  nfs-common nfs-kernel-server open-iscsi tgt multipath-tools nbd-client "$@"
)
# Each costs seconds at every emulated boot. A test enables what it needs.
unwanted=(
  redis-server redis-sentinel ssh nfs-server nfs-blkmap open-iscsi iscsid tgt multipathd
  multipathd.socket e2scrub_reap e2scrub_all.timer apt-daily.timer apt-daily-upgrade.timer
  dpkg-db-backup.timer fstrim.timer
)

lacking() {
  echo "$1"
  exit 69
}

build() {
  [ "$(id -u)" = 0 ] || lacking root
  for program in mmdebstrap mke2fs; do command -v $program >/dev/null || lacking $program; done
  work=$(mktemp -d -p "$cache")
  trap 'rm -rf --one-file-system "$work"' EXIT
  cd "$work"

  mkdir -p early/etc/initramfs-tools/conf.d early/usr/share/initramfs-tools/modules.d out
  echo MODULES=list >early/etc/initramfs-tools/conf.d/small
  printf '%s\n' virtio_pci virtio_blk ext4 crc32c >early/usr/share/initramfs-tools/modules.d/root
  mmdebstrap --variant=apt --include="${packages[*]}" \
    --aptopt='Dir::Etc::parts "/etc/apt/apt.conf.d"' --dpkgopt=force-unsafe-io \
    --essential-hook='sync-in early /' bookworm root >&2
  systemctl --root=root --quiet disable "${unwanted[@]}" >&2
  systemctl --root=root --quiet enable systemd-networkd >&2
  systemctl --root=root --quiet mask systemd-networkd-wait-online serial-getty@ttyS0 getty@tty1 >&2
  # Every machine makes its own identity at its first boot.
  : >root/etc/machine-id
  rm -f root/var/lib/dbus/machine-id root/etc/{hostname,resolv.conf}
  touch root/{etc,var}/.updated

  cp root/boot/vmlinuz-* out/vmlinuz
  cp root/boot/initrd.img-* out/initrd
  mke2fs -q -t ext4 -d root out/disk.img 8G >&2
  chmod -R a+rX,a-w out
  mv -T out "$out"
}

mkdir -p "$cache"
exec 9>"$out.lock"
flock 9
[ -d "$out" ] || build
echo "$out"
