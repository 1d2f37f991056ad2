zoned(8)

# NAME

zoned, zone-net, zone-cri, zone-orchestrator, hedge-kubelet, hedge-join - Hedge's daemons

# SYNOPSIS

*zoned*|*zone-net*|*zone-cri*|*zone-orchestrator* [--config _FILE_] [--check] [--version]

*zone-orchestrator* --prepare

*hedge-kubelet* _KUBELET_ [_ARGUMENT_...]

# DESCRIPTION

systemd starts the four daemons. Any of them can be restarted under running zones.

*zoned*
	Runs the zones, keeps their images, and serves *zonectl*(1).

*zone-net*
	Runs CNI plugins for zones, and filters their packets.

*zone-cri*
	Serves kubelet, and passes pods that are not for zones on to containerd.

*zone-orchestrator*
	Has a daemon that hangs restarted, and serves the metrics. With --prepare it
	loads the kernel's modules, copies the programs to where they run from, and ends.

*hedge-kubelet*
	Runs kubelet so that it counts the zones' memory too.

*hedge-join*
	Points an installed kubelet at zone-cri. Its unit runs it at each boot of Xen.

# OPTIONS

*--config* _FILE_
	Read this, and not /etc/hedge/hedge.yaml.

*--check*
	Only check the configuration.

# SIGNALS

SIGHUP reloads the configuration. A bad file is rejected, and the old settings stay.

# EXIT STATUS

64 for a wrong command line, 65 for a damaged database, 78 for a bad configuration.
systemd does not start a daemon again after these.

# SEE ALSO

*zonectl*(1), *hedge.yaml*(5), *hedge-boot*(8), /usr/share/doc/hedge/operations.md.gz
