hedge-boot(8)

# NAME

hedge-boot - keep Hedge's Xen and its boot entries

# SYNOPSIS

*hedge-boot* install|confirm|retry|remove

# DESCRIPTION

GRUB boots a newly installed Xen once. If that boot is not confirmed, the next takes the
last Xen that was, or the machine's own default if there is none.

*install*
	Copies the package's Xen to /boot/hedge, and updates GRUB's menu.

*confirm*
	Notes that the running Xen boots. hedge-confirm-boot.service does this.

*retry*
	Gives a Xen that has failed another boot.

*remove*
	Takes all of it out of /boot and the menu.

# FILES

/etc/default/hedge-xen
	The root zone's memory, and Xen's options.

# SEE ALSO

*zoned*(8), *update-grub*(8)
