# Each target is built by GCC to replay its seeds, and by Clang to be fuzzed.
FUZZ_PACKAGES := libclang-rt-dev llvm
FUZZ_SECONDS ?= 60
FUZZ_SANITIZERS = $(SANITIZERS) -fsanitize=fuzzer-no-link

$(BUILD)/fuzzing/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "  CC  $< (for fuzzing)"
	@clang $(C_DIALECT) -w $(FUZZ_SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/fuzzing/libhedge.a: $(LIB_SOURCES:%.c=$(BUILD)/fuzzing/%.o)
-include $(shell find $(BUILD)/fuzzing -name '*.d' 2>/dev/null)

# $(eval $(call fuzz_target,NAME,THE PARSER'S SOURCES,OTHER SOURCES,LINK FLAGS)). Coverage counts the first.
define fuzz_target
FUZZ_TARGETS += $1
fuzz_subject_$1 := $2
$(BUILD)/replay/$1: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(addprefix tests/fuzz/,$1.c entry.c replay.c) $2 $3) \
		$(BUILD)/sanitized/libhedge.a
	@mkdir -p $$(@D)
	@$$(CC) $$(SANITIZERS) -o $$@ $$^ $4
$(BUILD)/fuzz/$1: $(patsubst %.c,$(BUILD)/fuzzing/%.o,$(addprefix tests/fuzz/,$1.c entry.c) $2 $3) \
		$(BUILD)/fuzzing/libhedge.a
	@mkdir -p $$(@D)
	@clang $$(SANITIZERS) -fsanitize=fuzzer -o $$@ $$^ $4
endef

in_helper = $(1:%=daemon/image/helper/%.c)
HELPER_LIBS := -lcurl -larchive -lsquashfs -ljansson -lcrypto -lprotobuf-c
$(eval $(call fuzz_target,ring,$(addprefix idm/,ring.c link.c receive.c send.c stream.c),,-lprotobuf-c))
MESSAGE_READERS := $(addprefix daemon/warden/,calls.c check.c console.c containers.c report.c)
$(eval $(call fuzz_target,messages,$(MESSAGE_READERS),$(WARDEN_RIG),-lprotobuf-c -lcmocka))
$(eval $(call fuzz_target,xenstore,idm/xenstore.c daemon/warden/announcement.c,,))
$(eval $(call fuzz_target,file-server,$(SHARE_SERVER),,))
$(eval $(call fuzz_target,logs,$(addprefix daemon/warden/,log.c log-reader.c log-segment.c),$(LOG_SOURCES),))
$(eval $(call fuzz_target,spdy,$(filter cri/stream/spdy%,$(STREAM_MUXES)),,$(STREAM_LIBS)))
$(eval $(call fuzz_target,websocket,cri/stream/websocket.c cri/stream/tunnel.c,$(STREAM_MUXES),$(STREAM_LIBS)))
$(eval $(call fuzz_target,stream-options,cri/stream/command-json.c cri/stream/protocols.c,$(STREAM_MUXES),$(STREAM_LIBS)))
$(eval $(call fuzz_target,dns,network/names/dns.c,,))
$(eval $(call fuzz_target,name-filter,network/names/frame.c network/names/gate.c,$(GATE_SOURCES),-lprotobuf-c))
$(eval $(call fuzz_target,probes,$(PROBE_READERS),,$(PROBE_LIBS)))
$(eval $(call fuzz_target,manifest,$(call in_helper,manifest),$(call image_helper_parts,blob),$(HELPER_LIBS)))
$(eval $(call fuzz_target,layers,$(call in_helper,layer stream tree disk disk-tables),$(call image_helper_parts,blob),\
	$(HELPER_LIBS)))
$(eval $(call fuzz_target,kernel,$(call in_helper,kernel-format) tools/xen/kernel-file.c daemon/symbols.c,\
	$(call image_helper_parts,modules stream blob),$(HELPER_LIBS)))
$(eval $(call fuzz_target,reference,daemon/image/reference.c,$(call in_helper,auth http manifest blob),$(HELPER_LIBS)))
$(eval $(call fuzz_target,annotations,cri/plan/annotations.c,$(PLAN_SOURCES),-ljansson -lprotobuf-c -lseccomp -lyaml))
$(eval $(call fuzz_target,seccomp,cri/seccomp/profile.c cri/seccomp/filter.c,,$(SECCOMP_LIBS)))
$(eval $(call fuzz_target,checkpoint,$(CHECKPOINT_READERS),$(CHECKPOINT_HELPERS),-lprotobuf-c -lsystemd -lzstd))
$(eval $(call fuzz_target,migration,daemon/migration/copy-in.c network/kept-address.c,\
	$(CHECKPOINT_READERS) $(CHECKPOINT_HELPERS) $(patsubst %,network/%.c,configuration namespace plugin-path),\
	-lprotobuf-c -ljansson -lsystemd -lzstd))
$(eval $(call fuzz_target,offers,orchestrator/drivers/offers.c,,))
$(eval $(call fuzz_target,policy,lib/rule.c lib/endpoint.c,,))
$(eval $(call fuzz_target,configuration,$(addprefix lib/,config.c config-yaml.c settings.c units.c),,-lyaml))

FUZZ ?= $(FUZZ_TARGETS)
SEEDS := $(BUILD)/seeds

$(SEEDS): tests/fuzz/seeds.py tests/support/oci.py
	@rm -rf $@
	@PYTHONPATH=tests /usr/bin/python3 $< $@

.PHONY: fuzz test-seeds
## Fuzz each parser, or those in FUZZ=, for FUZZ_SECONDS
fuzz: as-root
	@tools/build/install-packages $(sort $(PACKAGES) $(TEST_PACKAGES) $(FUZZ_PACKAGES))
	+@$(PARALLEL_MAKE) $(SEEDS) $(FUZZ:%=$(BUILD)/fuzz/%)
	@tests/fuzz/run $(abspath $(BUILD)) $(FUZZ_SECONDS) $(foreach name,$(FUZZ),$(name) '$(fuzz_subject_$(name))')

test-seeds: as-root test-packages
	+@$(PARALLEL_MAKE) $(SEEDS) $(FUZZ_TARGETS:%=$(BUILD)/replay/%)
	@set -e; for name in $(FUZZ_TARGETS); do echo "Replaying $$name"; $(BUILD)/replay/$$name $(SEEDS)/$$name/*; done
