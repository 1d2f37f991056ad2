TEST_PACKAGES += clang-format clang-tidy shellcheck flake8 mypy

OWN_FILES := $(shell find * .ci -name build -prune -o -name __pycache__ -prune -o -type f -print; \
	find tools/build -type f)
C_FILES := $(filter %.c %.h,$(OWN_FILES))
SHELL_FILES = $(filter %.sh %.bash,$(OWN_FILES)) $(shell grep -lE '^\#!.*(/| )(ba)?sh$$' $(filter-out %.md %.py,$(OWN_FILES)))
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

.PHONY: tidy
## Check the form of all C, shell and Python
lint: test-packages
	@clang-format --dry-run -Werror $(C_FILES)
	+@$(PARALLEL_MAKE) tidy
	shellcheck -x $(sort $(SHELL_FILES))
	/usr/bin/python3 -m flake8 bench tests tools
	MYPYPATH=tests /usr/bin/python3 -m mypy --strict --cache-dir $(BUILD)/mypy -p bench -p tools.cluster

tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(C_DIALECT) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

## Rewrite the C in the project's format
format:
	@clang-format -i $(C_FILES)
