#!/bin/bash
# The Linux guest's emulator: QEMU with its image lock off, which libvirt allows only for raw disks.
# A copy that is started while another exists is noted, even if it never gets as far as printing.
set -eu
lab=$(dirname "$0")

# Under emulation, QEMU 7.2 can miss a guest's writes during a migration, and so corrupt its memory.
# It does not with a size that is no multiple of 256 KiB, but libvirt rounds to whole MiB.
EXTRA_KIB=8

arguments=()
previous=
for argument; do
  case "$previous $argument" in
  "-uuid "*) uuid=$argument ;;
  "-incoming "*) incoming=yes ;;
  "-m size="*k) argument=size=$((${argument//[^0-9]/} + EXTRA_KIB))k ;;
  "-m "*) argument=$((argument * 1024 + EXTRA_KIB))k ;;
  "-object "*'"id":"pc.ram"'*)
    argument="${argument%:*}:$((${argument//[^0-9]/} + EXTRA_KIB * 1024))}"
    ;;
  '-blockdev {"driver":"file",'*) argument='{"locking":"off",'${argument#\{} ;;
  esac
  arguments+=("$argument")
  previous=$argument
done

if [ "${uuid-}" ]; then
  exec 200>>"$lab/$uuid.twice" # QEMU inherits this, and holds the lock for as long as it lives.
  [ "${incoming-}" ] || flock --nonblock --exclusive 200 || echo "$HOSTNAME" >&200
  flock --shared 200
fi

exec qemu-system-x86_64 "${arguments[@]}"
