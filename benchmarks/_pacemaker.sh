#!/bin/bash
# _pacemaker.sh on|off: prints the seconds from a node falling silent to its resource running
# elsewhere, on a real three-node Pacemaker cluster with default timing. The argument is what the
# node's fence device reads from then on. Needs root. Everything runs in namespaces of its own,
# and ends with them.
set -eu
SELF=$(readlink -f "$0")

node() {
    hostname "$1"
    # When Pacemaker panics it writes to sysrq and calls reboot(). Neither may reach this machine.
    [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    for private in /dev/shm /run /var/lib/pacemaker /var/lib/corosync /var/log /etc/corosync; do
        mount -t tmpfs none $private
    done
    mkdir -p /var/lib/pacemaker/{cib,pengine,cores,blackbox} /var/log/pacemaker /run/resource-agents
    chown -R hacluster:haclient /var/lib/pacemaker /var/log/pacemaker
    cp "$WORK_DIR/corosync.conf" /etc/corosync/
    PCMK_logfacility=none exec setpriv \
        --bounding-set -sys_boot,-sys_nice --inh-caps -sys_boot,-sys_nice \
        bash -c 'corosync -f & sleep 2; pacemakerd & wait' >"$WORK_DIR/$1.log" 2>&1
}

corosync_conf() {
    printf 'totem {\nversion: 2\ncluster_name: bench\ntransport: knet\n}\n'
    printf 'system {\nsched_rr: no\nmove_to_root_cgroup: no\nallow_knet_handle_fallback: yes\n}\n'
    printf 'resources {\nwatchdog_device: off\n}\nlogging {\nto_stderr: yes\nto_syslog: no\n}\n'
    printf 'quorum {\nprovider: corosync_votequorum\n}\nnodelist {\n'
    for i in 1 2 3; do
        printf 'node {\nname: n%s\nnodeid: %s\nring0_addr: 10.77.0.%s\n}\n' $i $i $i
    done
    echo '}'
}

configuration() {
    cat <<XML
<configuration>
  <resources>
    <primitive id="fence" class="stonith" type="fence_dummy">
      <instance_attributes id="fence-params">
        <nvpair id="file" name="status_file" value="$WORK_DIR/power"/>
        <nvpair id="hosts" name="pcmk_host_list" value="n1 n2 n3"/>
      </instance_attributes>
    </primitive>
    <primitive id="vm" class="ocf" provider="pacemaker" type="Dummy">
      <instance_attributes id="vm-params">
        <nvpair id="state" name="state" value="/run/vm.state"/>
      </instance_attributes>
      <operations><op id="monitor" name="monitor" interval="10s"/></operations>
    </primitive>
  </resources>
  <constraints><rsc_location id="home" rsc="vm" node="$1" score="50"/></constraints>
</configuration>
XML
}

declare -A init
on() { nsenter -t "${init[$1]}" -m -n -u -i -p "${@:2}"; }
running_on() { [ -e "/proc/${init[$1]}/root/run/vm.state" ]; }

boot() {
    mount -t tmpfs none /run
    ip link set lo up
    ip link add br0 type bridge
    ip link set br0 up
    corosync_conf >"$WORK_DIR/corosync.conf"
    for i in 1 2 3; do
        ip netns add n$i
        ip link add ven$i type veth peer name eth0 netns n$i
        ip link set ven$i master br0 up
        ip -n n$i addr add 10.77.0.$i/24 dev eth0
        ip -n n$i link set eth0 up
        ip -n n$i link set lo up
        nsenter --net=/run/netns/n$i unshare -muipf --kill-child --mount-proc \
            bash "$SELF" node n$i 2>/dev/null &
        until init[n$i]=$(pgrep -P $!); do sleep .05; done
    done
}

cluster() {
    boot
    until leader=$(on n1 timeout 2 crmadmin -Dq 2>/dev/null | grep -o 'n[123]'); do sleep 1; done
    # Losing the coordinator would add an election, so this is Pacemaker's better case.
    read -r victim other < <(printf 'n1\nn2\nn3\n' | grep -v "$leader" | xargs)
    printf on >"$WORK_DIR/power"
    on "$leader" cibadmin -M -c -o configuration -X "$(configuration "$victim")"
    until running_on "$victim"; do sleep .05; done
    sleep 3

    silent=$EPOCHREALTIME
    ip link set "ve$victim" down
    kill -9 "${init[$victim]}"
    printf %s "$1" >"$WORK_DIR/power"
    until running_on "$leader" || running_on "$other"; do sleep .02; done
    awk "BEGIN { print $EPOCHREALTIME - $silent }"
}

case ${1:-} in
on | off)
    WORK_DIR=$(mktemp -d)
    export WORK_DIR LC_ALL=C
    chmod 777 "$WORK_DIR"
    trap 'rm -rf "$WORK_DIR"' EXIT
    unshare -nmpf --kill-child --mount-proc timeout 150 bash "$SELF" cluster "$1"
    ;;
node | cluster)
    : "${WORK_DIR:?this step runs only inside the namespaces}"
    "$@"
    ;;
*)
    echo "usage: $0 on|off" >&2
    exit 2
    ;;
esac
