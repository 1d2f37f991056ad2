# Each folder describes its programs, tests and Debian packages in its own module.mk.
.DEFAULT_GOAL := all
include tools/build/rules.mk
include $(sort $(wildcard */module.mk)) $(sort $(wildcard */*/module.mk))
include tools/build/stage.mk tools/build/install.mk tools/build/lint.mk

.PHONY: all built run cluster cluster-down test test-unit test-images test-filter test-e2e soak bench lint format clean help
.PHONY: test-sanitized bench-docs built-for-tests sync as-root packages test-packages unit-tests test-beside-node test-downloads

# What is built depends on packages, so they are installed first and make starts afresh.
PARALLEL_MAKE = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
PYTEST = HEDGE_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -m pytest $(PYTEST_ARGS)
CLUSTER = HEDGE_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -m tools.cluster

## Build everything that a node needs
all: packages
	+@$(PARALLEL_MAKE) built

built: $(PROGRAMS) $(STAGED) node-image

## Build, boot a node and run a container in a zone
run: all
	@tools/build/first-run $(BUILD)/bin/zonectl

## Build, boot a node and run Kubernetes on it; build/cluster/kubectl talks to it
cluster:
	@tools/build/install-packages $(sort $(PACKAGES) $(CLUSTER_PACKAGES))
	+@$(PARALLEL_MAKE) built $(CLUSTER_INPUTS)
	@$(BUILD)/bin/zonectl node up $(NODE_OPTIONS)
	@$(CLUSTER) up

## Stop Kubernetes and delete its pods and state; the node stays up
cluster-down:
	@tools/build/install-packages $(CLUSTER_PACKAGES)
	@$(CLUSTER) down

## Rebuild, and restart the daemons of the running node
sync: all
	@$(BUILD)/bin/zonectl node sync

## Lint and every test
test: as-root built-for-tests
	@$(MAKE) -j2 --keep-going test-e2e test-beside-node

# A node keeps little more than one core busy, so all that needs none runs meanwhile, and reports when it is done.
test-beside-node:
	@MAKEFLAGS= tools/build/in-idle-time $(MAKE) -j1 --keep-going BUILD=$(BUILD) \
		test-downloads test-images test-filter test-unit test-seeds lint >$(BUILD)/beside-node.log 2>&1; \
		status=$$?; cat $(BUILD)/beside-node.log; exit $$status

test-downloads: test-packages
	@HEDGE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests /usr/bin/python3 -m support.downloads

## The native C tests
test-unit: test-packages
	+@$(PARALLEL_MAKE) unit-tests
	@set -e; for test in $(UNIT_TESTS); do $$test; done

unit-tests: $(UNIT_TESTS)

## The image store against a real registry, without Xen
test-images: as-root test-packages
	+@$(PARALLEL_MAKE) $(PROGRAMS) $(IMAGE_TEST_INPUTS)
	@$(PYTEST) tests/images

## The packet filter on this machine's kernel, in namespaces, without Xen
test-filter: as-root test-packages
	+@$(PARALLEL_MAKE) $(FILTER_TEST_INPUTS)
	@$(PYTEST) tests/filter

## The tests on real Xen; PYTEST_ARGS='-k NAME' picks some
test-e2e: as-root built-for-tests
	@$(PYTEST) tests/e2e

## The tests on real Xen, with their long repetitions and those marked soak
soak: as-root built-for-tests
	+@$(PARALLEL_MAKE) $(BUILD)/hypervisor/debug/xen $(DRIVER_IMAGES) $(BUILD)/images/opencl.tar $(BUILD)/tests/opencl-probe
	@HEDGE_SOAK=1 $(PYTEST) tests/e2e

## The tests on real Xen, with sanitized daemons
test-sanitized:
	@$(MAKE) BUILD=$(BUILD)/checked SANITIZED=1 PYTEST_ARGS="-m 'not unsanitized' $(PYTEST_ARGS)" test-e2e

## The benchmarks, or the one named by BENCH=
bench: built-for-tests
	+@$(if $(filter drivers,$(or $(BENCH),drivers)),$(PARALLEL_MAKE) $(DRIVER_IMAGES))
	@HEDGE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests /usr/bin/python3 -m bench $(BENCH)

## Put the last results of the benchmarks into docs/performance.md
bench-docs:
	@tools/build/install-packages $(BENCH_PACKAGES)
	@HEDGE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests /usr/bin/python3 -m bench.publish

built-for-tests: test-packages
	+@$(PARALLEL_MAKE) built $(E2E_INPUTS) $(BENCH_INPUTS) $(CLUSTER_INPUTS)

as-root:
	@[ "$$(id -u)" = 0 ] || { echo "These tests make images with files of many owners: run them as root."; exit 1; }

packages:
	@tools/build/install-packages $(sort $(PACKAGES))

test-packages:
	@tools/build/install-packages $(sort $(PACKAGES) $(TEST_PACKAGES))

## Delete what was built here; the cache and the nodes stay
clean:
	rm -rf $(BUILD)

help:
	@awk '/^## /{ text = substr($$0, 4); getline; sub(/:.*/, ""); printf "  %-12s %s\n", $$0, text }' \
		Makefile tools/build/install.mk tools/build/lint.mk tools/images/module.mk tests/fuzz/module.mk
