PACKAGES += binutils cpio e2fsprogs fakeroot kmod libelf1 mmdebstrap patch qemu-system-x86 uidmap xz-utils

NODE_SOURCES := $(wildcard tools/node/*.c tools/node/link/*.c)
NODE_LIBS :=
NODE_AGENT_SOURCES := $(wildcard tools/node/agent/*.c tools/node/link/*.c)

.PHONY: node-image
node-image: $(BUILD)/hypervisor/xen $(BUILD)/node/image-id $(BUILD)/node/agent.cpio \
	$(BUILD)/node/qemu/qemu-system-x86_64

$(BUILD)/node/qemu/qemu-system-x86_64: tools/node/fetch-qemu
	@$< $(@D) || echo "Nodes will use the installed QEMU. Before 8.1, it now and then crashes an emulated kernel." >&2

$(BUILD)/node/image-id: $(shell find tools/node/image)
	@tools/node/image/build-image $(@D)

$(BUILD)/node/hedge-node/agent: $(NODE_AGENT_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(LD_HARDENING) $(LDFLAGS) -static-pie -s -o $@ $^

$(BUILD)/node/agent.cpio: $(BUILD)/node/hedge-node/agent
	@printf '%s\n' hedge-node hedge-node/agent | \
		cpio --quiet --create --format=newc --owner=0:0 --directory=$(@D) >$@

$(eval $(call unit_test,node-mux,tools/node/link/mux.c tools/node/link/wire.c,))
