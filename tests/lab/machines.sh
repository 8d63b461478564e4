#!/bin/bash
# The lab's namespaces. lab.py writes the files under $LAB and is the only caller, with ipmi_sim.
#
#   switch HOST...          pid 1 of the lab, until its input closes; everything ends with it
#   on|off|status HOST      power, from inside the switch
#   chassis HOST REQUEST    the same, as ipmi_sim asks for it
#   enter PLACE COMMAND...  run a command on the switch, or (from the switch) on a host
set -euo pipefail

# A pid file holds the start time too, so that a reused pid is never taken for ours.
pid_of() {
  local pid born
  [ -s "$LAB/$1.pid" ] && read -r pid born <"$LAB/$1.pid" &&
    [ "$(cut -d' ' -f22 "/proc/$pid/stat" 2>/dev/null)" = "$born" ] && echo "$pid"
}

# Until /proc is mounted anew, it shows a namespace's pid 1 under its outside pid.
announce() {
  local stat
  read -ra stat </proc/self/stat
  mount -t proc proc /proc
  echo "${stat[0]} ${stat[21]}" >"$LAB/$1.pid"
}

await() { until "$@" >/dev/null 2>&1; do sleep .02; done; }

# Network 0 carries everything but the guests' memory, which migrates over network 1.
switch() {
  announce switch
  for file in hosts passwd group; do mount --bind "$LAB/$file" "/etc/$file"; done
  mount -t tmpfs -o size=8m tmpfs "$LAB/datastore"
  ip link set lo up
  for net in 0 1; do
    ip link add "br$net" address "02:77:00:00:0$net:fe" type bridge
    ip address add "10.77.$net.254/24" dev "br$net"
    ip link set "br$net" up
  done
  for host; do
    ipmi_sim -n -c "$LAB/$host/lan.conf" -f "$LAB/$host/sim.emu" -s "$LAB/$host" </dev/null &
    on "$host"
  done
  touch "$LAB/ready"
  read -r _ || :
}

boot() {
  announce "$1"
  hostname "$1"
  mount -t tmpfs -o mode=755 tmpfs /run
  cat /proc/sys/kernel/random/uuid >/run/boot-id
  mkdir /run/lock
  mkdir /run/dev # A /dev of its own, with no watchdog in it.
  mount -t tmpfs -o mode=755 tmpfs /run/dev
  mkdir /run/dev/shm /run/dev/pts
  mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts # For guests' consoles.
  ln -s pts/ptmx /run/dev/ptmx
  for node in null zero full random urandom; do
    touch "/run/dev/$node"
    mount --bind "/dev/$node" "/run/dev/$node"
  done
  ln -s /proc/self/fd /run/dev/fd
  mount --move /run/dev /dev
  mount -t sysfs sysfs /sys
  mount --bind "$LAB/$1/etc" /etc/libvirt
  for folder in lib log cache; do mount --bind "$LAB/$1/$folder" "/var/$folder"; done
  ip link set lo up
  for net in 0 1; do
    await ip link show "eth$net"
    ip address add "10.77.$net.${1#h}/24" dev "eth$net"
    ip link set "eth$net" up
  done
  libvirtd --listen --pid-file /run/libvirtd.pid &
  if [ -e "$LAB/$1/rc" ]; then sh "$LAB/$1/rc" & fi
  while :; do
    sleep 3600 &
    wait $! || :
  done
}

unplug() { for net in 0 1; do ip link delete "$1-$net" 2>/dev/null || :; done; }

on() {
  status "$1" && return
  unplug "$1"
  setsid -f unshare -nmpuif "$0" boot "$1" </dev/null >>"$LAB/$1/console.log" 2>&1
  await pid_of "$1"
  for net in 0 1; do
    ip link add "$1-$net" type veth peer name "eth$net" address "02:77:00:00:0$net:0${1#h}" \
      netns "$(pid_of "$1")"
    ip link set "$1-$net" master "br$net" up
  done
}

# The cables go first: dying processes would close their sockets, which no power cut does.
off() {
  local pid
  unplug "$1"
  pid=$(pid_of "$1") || return 0
  kill -9 "$pid" || :
  while status "$1"; do sleep .01; done
}

status() { pid_of "$1" >/dev/null; }

chassis() {
  case "${*:2}" in
  "get power") status "$1" && echo power:1 || echo power:0 ;;
  "set power 0") off "$1" ;;
  "set power 1") on "$1" ;;
  *) exit 1 ;;
  esac
}

enter() {
  local pid spaces=(-n -m -p)
  pid=$(pid_of "$1")
  [ "$1" = switch ] || spaces+=(-u -i)
  exec nsenter -t "$pid" "${spaces[@]}" --wd="$LAB" "${@:2}"
}

"$@"
