#!/bin/sh
# xl's hot-plug script for a network card, which puts it on the link between two nodes.
[ "$1" = online ] || exit 0
ip link set "${vif:?}" mtu 9000 master lan0 up
exec xenstore-write "$XENBUS_PATH/hotplug-status" connected
