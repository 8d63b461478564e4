#!/bin/bash
# The Linux guest's emulator: QEMU with its image lock off, which libvirt allows only for raw disks.
# A copy that is started while another exists is noted, even if it never gets as far as printing.
set -eu
lab=$(dirname "$0")

previous=
for argument; do
  [ "$previous" = -uuid ] && uuid=$argument
  [ "$argument" = -incoming ] && incoming=yes
  previous=$argument
done
if [ "${uuid-}" ]; then
  exec 200>>"$lab/$uuid.twice" # QEMU inherits this, and holds the lock for as long as it lives.
  [ "${incoming-}" ] || flock --nonblock --exclusive 200 || echo "$HOSTNAME" >&200
  flock --shared 200
fi

file='{"driver":"file",'
exec qemu-system-x86_64 "${@/#"$file"/$file\"locking\":\"off\",}"
