TEST_PACKAGES += clang-format clang-tidy shellcheck flake8 mypy

OWN_FILES := $(shell find * .ci -name build -prune -o -name __pycache__ -prune -o -type f -print; \
	find tools/build -type f)
C_FILES := $(filter %.c %.h,$(OWN_FILES))
SHELL_FILES = $(filter %.sh %.bash,$(OWN_FILES)) $(shell grep -lE '^\#!.*(/| )(ba)?sh$$' $(filter-out %.md %.py,$(OWN_FILES)))
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
PRODUCT_SOURCES := $(filter-out tests/% bench/% network/bpf/%,$(filter %.c,$(C_FILES)))
# Each is also the stamp of the analyser's run that wrote it.
CALL_GRAPHS := $(PRODUCT_SOURCES:%.c=$(BUILD)/analysed/%.ci)

# What handles a zone's bytes in the root zone: docs/analysis.md.
ZONE_BYTES_SOURCES := $(filter-out idm/zone-end.c,$(filter idm/% daemon/warden/% daemon/share/% network/names/% network/probes/%,\
	$(PRODUCT_SOURCES))) network/filter/policy.c \
	tools/xen/stack.c tools/xen/sample.c orchestrator/drivers/offers.c \
	$(patsubst %,lib/%.c,base err file framed log message rule text units)

.PHONY: tidy analyse misra
## Check the form of all C, shell and Python
lint: test-packages
	@clang-format --dry-run -Werror $(C_FILES)
	+@$(PARALLEL_MAKE) tidy analyse
	shellcheck -x $(sort $(SHELL_FILES))
	/usr/bin/python3 -m flake8 bench tests tools
	MYPYPATH=tests /usr/bin/python3 -m mypy --strict --cache-dir $(BUILD)/mypy -p bench -p tools.cluster

tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(C_DIALECT) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

analyse: $(CALL_GRAPHS)
	@tools/build/refuse-recursion '$(ZONE_BYTES_SOURCES)' $^

# Not optimised, so that no call is inlined or turned into a loop.
$(BUILD)/analysed/%.ci: %.c $(filter %.h,$(C_FILES)) $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@gcc $(C_DIALECT) -O0 -Werror -fanalyzer -fcallgraph-info -dumpbase $(basename $@) -S -o /dev/null $<

## Count where the code that handles a zone's bytes departs from MISRA C:2012
misra:
	@tools/build/install-packages $(sort $(PACKAGES) cppcheck)
	+@$(PARALLEL_MAKE) -s $(PROTO_SOURCES)
	@tools/build/count-misra $(BUILD) $(sort $(ZONE_BYTES_SOURCES))

## Rewrite the C in the project's format
format:
	@clang-format -i $(C_FILES)
