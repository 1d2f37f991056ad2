# The files that Hedge installs in a root zone, laid out under $(BUILD)/stage.
STAGE := $(BUILD)/stage

# $(eval $(call stage,DIRECTORY,FILES,COMMAND)) has COMMAND copy each file there.
define stage
STAGED += $(addprefix $(STAGE)/$1/,$(notdir $2))
$(foreach file,$2,
$(STAGE)/$1/$(notdir $(file)): $(file)
	@mkdir -p $$(@D)
	@$3 $$< $$@
)
endef

# A module adds its daemon's unit to DAEMON_UNITS, which installs the program of that name and enables it.
# OTHER_UNITS have no program of their own.
define stage_unit
STAGED += $(STAGE)/usr/lib/systemd/system/$(notdir $1)
$(STAGE)/usr/lib/systemd/system/$(notdir $1): orchestrator/units/confinement.conf $1
	@mkdir -p $$(@D)
	@cat $$^ | install -m 644 /dev/stdin $$@
STAGED += $(STAGE)/usr/lib/systemd/system/multi-user.target.wants/$(notdir $1)
$(STAGE)/usr/lib/systemd/system/multi-user.target.wants/$(notdir $1): | $(STAGE)/usr/lib/systemd/system/$(notdir $1)
	@mkdir -p $$(@D)
	@ln -sf ../$(notdir $1) $$@
endef

$(eval $(call stage,usr/bin,$(BUILD)/bin/zonectl,objcopy --strip-debug))
$(eval $(call stage,usr/sbin,$(patsubst %.service,$(BUILD)/bin/%,$(notdir $(DAEMON_UNITS))),objcopy --strip-debug))
$(eval $(call stage,usr/libexec/hedge,$(addprefix $(BUILD)/bin/zone-,warden image share names tunnel memory),objcopy --strip-debug))
$(eval $(call stage,usr/sbin,cri/hedge-kubelet,install))
$(eval $(call stage,usr/libexec/hedge,$(BUILD)/zone-init.cpio,install -m 644))
$(eval $(call stage,usr/share/hedge,$(BUILD)/images/busybox.tar $(BUILD)/images/kernel.tar,install -m 644))
$(eval $(call stage,usr/libexec,cri/hedge-join,install))
$(eval $(call stage,usr/share/hedge/monitoring,$(addprefix orchestrator/monitoring/,alerts.yaml dashboard.json),\
	install -m 644))
$(foreach unit,$(DAEMON_UNITS) $(OTHER_UNITS),$(eval $(call stage_unit,$(unit))))
