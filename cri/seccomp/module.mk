SECCOMP_LIBS := -ljansson -lseccomp
CRI_LIBS += $(SECCOMP_LIBS)

$(eval $(call unit_test,cri-seccomp,$(wildcard cri/seccomp/*.c),$(SECCOMP_LIBS)))
