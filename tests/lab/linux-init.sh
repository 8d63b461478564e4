#!/bin/busybox sh
# All that the Linux guest runs. Each line that it prints is "BOOT NUMBER WORDS...":
#
#   boot NAME=VALUE...    what it found: each disk's count, and with a TPM `uefi` and `tpm`
#   found DISK=COUNT      a disk was plugged in
#   synced DISK=COUNT     the count is on the disk
#   storing VALUE         a key was pressed, so it changes the UEFI variable and the TPM's index
#   stored VALUE          both hold the value
#   failed WHAT
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
for module in /modules/*; do insmod "$module"; done

# Linux makes variables immutable, except under a few GUIDs such as this one, for its crash logs.
VARIABLE=/sys/firmware/efi/efivars/Lab-cfc8fc79-be2e-4ddc-97f0-9f98bfe298a0
OWNER=40000001
INDEX=01000001
NO_PASSWORD=00000009400000090000000000

fresh() { head -c 8 /proc/sys/kernel/random/uuid; }

say() {
  line=$((line + 1))
  echo "$boot $line $*" >&3
}

# Runs a command each time that a key goes down on the input device of that name.
on_key() {
  local input
  input=$(grep -l "$1" /sys/class/input/event*/device/name | head -n 1 | cut -d/ -f5)
  shift
  while event=$(dd bs=24 count=1 2>/dev/null | xxd -p); do
    case $event in *0100????01000000) "$@" ;; esac
  done <"/dev/input/$input"
}

# Sends one TPM 2 command, in hex. Fails unless the TPM agrees, and prints the rest of its answer.
tpm() {
  local body answer
  body=$(echo "$*" | tr -d ' ')
  printf '8002%08x%s' $((${#body} / 2 + 6)) "$body" | xxd -r -p >/command
  answer=$({ dd if=/command bs=4096 >&4 && dd bs=4096 count=1 <&4; } 4<>/dev/tpm0 2>/dev/null |
    xxd -p -c 256)
  [ "${answer:12:8}" = 00000000 ] && echo "${answer:20}"
}

read_firmware() {
  local answer uefi=blank nv=blank
  [ -s $VARIABLE ] && uefi=$(tail -c 8 $VARIABLE)
  answer=$(tpm 0000014e $OWNER $INDEX $NO_PASSWORD 0004 0000) && nv=${answer:12:8} # NV_Read
  echo "uefi=$uefi tpm=$nv"
}

write_firmware() {
  printf '\007\0\0\0%s' "$1" >/variable # Non-volatile, and visible at boot and at run time.
  dd if=/variable of=$VARIABLE conv=notrunc 2>/dev/null
  # NV_DefineSpace, which is refused from the second time on, and NV_Write.
  tpm 0000012a $OWNER $NO_PASSWORD 0000 000e $INDEX 000b 00020002 0000 0004 >/dev/null
  tpm 00000137 $OWNER $INDEX $NO_PASSWORD 0004 "$1" 0000 >/dev/null
  [ "$(read_firmware)" = "uefi=$1 tpm=$1" ]
}

# Disks go by their serial numbers, since vdb may be vdc after the next boot.
find_disks() {
  local path device name count
  found=
  for path in /sys/block/vd*; do
    device=${path##*/}
    case "$devices " in *" $device "*) continue ;; esac
    [ -b "/dev/$device" ] && name=$(cat "$path/serial") || continue
    count=$(head -c 16 "/dev/$device" | tr -cd 0-9)
    eval "name_$device=$name count_$device=${count:=0}"
    devices="$devices $device"
    found="$found $name=$count"
  done
}

count_on() {
  local name count
  eval "name=\$name_$1 count=\$((count_$1 += 1))"
  echo "$count" >/count
  if dd if=/count of="/dev/$1" bs=4096 conv=sync,fsync,notrunc 2>/dev/null; then
    say synced "$name=$count"
  elif [ ! -e /leaving ]; then # Powering off takes the disks from under a write.
    say failed "$name"
  fi
}

power_off() {
  touch /leaving
  poweroff -f
}

exec 3>/dev/ttyS0
stty -opost <&3
echo >&3 # A power cut may have left half a line.
boot=$(fresh)
on_key "Power Button" power_off &
grep -q burn /proc/cmdline && while :; do :; done &
grep -q guest_agent /proc/cmdline &&
  until qemu-ga -t / -f /qemu-ga.pid -p /dev/vport*p1 2>/dev/null; do usleep 300000; done &
if [ -d /sys/firmware/efi ]; then
  mount -t efivarfs efivarfs /sys/firmware/efi/efivars
  firmware=$(read_firmware)
  on_key keyboard touch /asked &
fi
find_disks
say boot $found $firmware

while usleep 300000; do
  find_disks
  [ "$found" ] && say found $found
  for device in $devices; do count_on "$device"; done
  if [ -e /asked ]; then
    value=$(fresh)
    say storing "$value"
    write_firmware "$value" && outcome="stored $value" || outcome="failed firmware"
    rm /asked
    say $outcome
  fi
done
