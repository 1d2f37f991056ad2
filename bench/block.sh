#!/bin/sh
# The least that xl's hot-plug script for a disk can do. Xen's own does much more, and would flatter Hedge.
[ "$1" = add ] || exit 0
device=$(stat -L -c %t:%T "$(xenstore-read "$XENBUS_PATH/params")")
exec xenstore-write "$XENBUS_PATH/physical-device" "$device" "$XENBUS_PATH/hotplug-status" connected
