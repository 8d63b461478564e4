#!/bin/sh
# The two halves of a pretend host: its fence device, and the resources that it runs.

hold() {
    while [ -e "$1" ]; do sleep 0.05; done
}

fence() {
    while IFS='=' read -r key value; do
        case $key in
            action) action=$value ;;
            directory) host=$value ;;
            python) python=$value ;;
        esac
    done
    echo "$action" >> "$host/calls"
    if [ -e "$host/fence-broken" ]; then
        echo "the device does not answer" >&2
        exit 1
    fi
    case $action in
        status) [ -e "$host/powered" ] || exit 2 ;;
        off)
            hold "$host/hold-fence"
            [ -e "$host/powered" ] || exit 0
            cd "$(dirname "$0")/.." && exec "$python" -m tests.power "$host"
            ;;
    esac
}

# The lock stands for the disk that two copies of a VM would both write to.
resource() {
    files=$1/$REBERTH_RESOURCE
    exec 9>> "$files.lock"
    flock -n 9 || echo "$REBERTH_RESOURCE on $REBERTH_HOST" >> "$1/twice"
    trap 'echo "$REBERTH_HOST" >> "$files.stops"; hold "$files.hold-stop"; kill $!; exit' TERM
    sleep 3600 9>&- &
    echo "$REBERTH_HOST" >> "$files.starts"
    wait
}

if [ $# -eq 0 ]; then fence; else resource "$1"; fi
