#!/bin/sh
# The fence device of a pretend member. The test cuts the power when it sees the request.
while IFS='=' read -r key value; do
    case $key in
        action) action=$value ;;
        directory) host=$value ;;
        password) password=$value ;;
    esac
done
[ "$password" = "$(cat "$host/../bmc-password")" ] || exit 1
case $action in
    status) [ -e "$host/powered" ] || exit 2 ;;
    off)
        [ -e "$host/powered" ] && echo "$REBERTH_SECRETS" >"$host/asked-off-by"
        while [ -e "$host/powered" ]; do sleep 0.05; done
        ;;
esac
