# How C is compiled. Everything is built twice: hardened for programs, sanitized for unit tests.
BUILD ?= build
CFLAGS ?= -O2 -g
VERSION := 0.1.0

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

C_DIALECT = -std=gnu11 -D_GNU_SOURCE -Ulinux -DHEDGE_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)/gen \
	-isystem $(BUILD)/gen/proto
C_WARNINGS = -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wno-format-truncation -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla
C_HARDENING = -fPIE -D_FORTIFY_SOURCE=3 -fstack-protector-strong -fstack-clash-protection -fcf-protection \
	-ffunction-sections -fdata-sections
LD_HARDENING = -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections
SANITIZERS = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# SANITIZED=1, with a BUILD of its own, sanitizes the programs too. AddressSanitizer cannot live with a static link or
# the helpers' limits, so those only trap on undefined behaviour.
ifdef SANITIZED
CFLAGS += -fsanitize=undefined -fsanitize-undefined-trap-on-error
WHOLLY_SANITIZED := zoned zone-net zone-cri zone-orchestrator
$(WHOLLY_SANITIZED:%=$(BUILD)/bin/%): LDFLAGS += $(SANITIZERS) -static-libasan -static-libubsan
$(WHOLLY_SANITIZED:%=$(BUILD)/bin/%): $(BUILD)/obj/tests/e2e/sanitizer-options.o
endif
objects_of = $(BUILD)/$(if $(filter $1,$(WHOLLY_SANITIZED)),sanitized,obj)

PROTO_SOURCES := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard proto/*.proto))
LIB_SOURCES := $(wildcard lib/*.c) $(PROTO_SOURCES)

$(BUILD)/gen/proto/%.pb-c.c: proto/%.proto $(wildcard proto/*.proto)
	@mkdir -p $(@D)
	@protoc-c -Iproto --c_out=$(@D) $<
	@# protoc-c names a member after each method, even one that is a word of C.
	@sed -i 's/(\*register)/(*register_)/' $(@:.c=.h)

$(BUILD)/obj/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(C_HARDENING) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "  CC  $< (sanitized)"
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/obj/libhedge.a: $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
$(BUILD)/sanitized/libhedge.a: $(LIB_SOURCES:%.c=$(BUILD)/sanitized/%.o)
$(BUILD)/%/libhedge.a:
	@rm -f $@
	@$(AR) rcs $@ $^

-include $(shell find $(BUILD)/obj $(BUILD)/sanitized -name '*.d' 2>/dev/null)

# $(eval $(call program,NAME,SOURCES,LINK FLAGS)) builds $(BUILD)/bin/NAME with lib/ and proto/.
define program
PROGRAMS += $(BUILD)/bin/$1
$(BUILD)/bin/$1: $(patsubst %.c,$(call objects_of,$1)/%.o,$2) $(call objects_of,$1)/libhedge.a
	@mkdir -p $$(@D)
	@echo "  LD  $$@"
	@$$(CC) $$(LD_HARDENING) $$(LDFLAGS) -o $$@ $$^ $3
endef

# $(eval $(call unit_test,NAME,SOURCES,LINK FLAGS)) builds tests/unit/NAME.c as $(BUILD)/unit/NAME.
define unit_test
UNIT_TESTS += $(BUILD)/unit/$1
$(BUILD)/unit/$1: $(patsubst %.c,$(BUILD)/sanitized/%.o,tests/unit/$1.c $2) $(BUILD)/sanitized/libhedge.a
	@mkdir -p $$(@D)
	@$$(CC) $$(SANITIZERS) -o $$@ $$^ $3 -lcmocka
endef

# Debian packages: PACKAGES to build and run Hedge, TEST_PACKAGES to test and measure it.
PACKAGES := gcc libc6-dev pkg-config protobuf-c-compiler libprotobuf-c-dev
TEST_PACKAGES := libcmocka-dev
