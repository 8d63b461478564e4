#!/bin/sh
# Reberth's start gate: a protected guest starts only on the host that holds it.
# The agent writes this file as it starts. To open the gate until the next boot:
#   touch @OPEN@
# It must never call libvirt, which waits for it.
state=@STATE@
boot_id=@BOOT_ID@

case "$2 $3" in
"prepare begin" | "restore begin" | "migrate begin" | "started begin" | "release end") ;;
*) exit 0 ;;
esac

xml=$(cat)
uuid=$(printf '%s\n' "$xml" | sed -n 's|^  <uuid>\([0-9a-f-]*\)</uuid>$|\1|p')

# Until QEMU exists, only this note shows the start to an agent that cannot reach libvirt.
# It is written before the permit is read, so an agent that closes the gate misses neither.
note=@STARTING@/${uuid:-none}
case $2 in
started | release)
  rm -f "$note"
  exit 0
  ;;
prepare) mkdir -p @STARTING@ && printf '%s %s\n' "$PPID" "$1" >"$note" ;;
esac

[ -e @OPEN@ ] && exit 0
[ -n "$uuid" ] && grep -qsxF "$uuid" "$state/protected" || exit 0

now=$(cut -d. -f1 /proc/uptime)
arriving=@ARRIVING@$uuid

refuse() {
  rm -f "$note"
  echo "Reberth: $1" >&2
  exit 1
}

# A migration moves the one copy, and the agent reports where to. libvirt calls `prepare` next.
if [ "$2" = migrate ]; then
  flock -n -s "$state/gate.lock" true &&
    refuse "no agent runs on this host, so the pool would lose sight of $1"
  echo "$now" >"$arriving"
  exit
fi
if [ -e "$arriving" ]; then
  read -r since <"$arriving"
  rm -f "$arriving"
  [ "$2" = prepare ] && [ $((now - since)) -le 10 ] && exit 0
fi

# The first line names the boot that the permits were given in.
grep -qsxF "$uuid" "$state/permits" && grep -qF -- "$(head -n 1 "$state/permits")" "$boot_id" ||
  refuse "this host does not hold $1, which may be running elsewhere; use \`reberth start\`"

# The agent lists the disks that it is about to boot. It has looked at those itself.
boots_checked_disks() {
  [ -e "$state/checked/$uuid" ] || return 1
  while IFS= read -r source; do
    case $xml in *"$source"*) ;; *) return 1 ;; esac
  done <"$state/checked/$uuid"
}

# Any other start may come from an old XML file. libvirt calls `prepare` after `restore` too.
if [ "$2" = prepare ] && ! boots_checked_disks; then
  why=$(printf '%s\n' "$xml" | @CHECK_IMAGES@ 2>&1) ||
    refuse "$1 is not started: $why; use \`reberth start\`, with --as-is to boot an old image"
fi
