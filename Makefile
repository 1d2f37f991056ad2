# Each folder describes its programs, tests and Debian packages in its own module.mk.
.DEFAULT_GOAL := all
include tools/build/rules.mk
include $(wildcard */module.mk */*/module.mk)

.PHONY: all programs test-unit clean
all: programs
programs: $(PROGRAMS)

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

clean:
	rm -rf $(BUILD)
