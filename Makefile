# SPDX-License-Identifier: GPL-2.0-only
# SERIES=5.10|6.1|6.12|7.3 chooses Debian's kernel. SOURCE=DIR|TARBALL builds your own instead.

SERIES = $(if $(SOURCE),"$$($(BIN)/nostall kernel series "$$SOURCE")",6.12)
SEED := $(strip $(shell od -An -N4 -tx4 /dev/urandom))
MINUTES := 15

BIN := .venv/bin
BUILD = $(BIN)/nostall kernel build --series $(SERIES) $(if $(SOURCE),--source "$$SOURCE")
GUEST = $(BIN)/nostall vm run --series $(SERIES)
# A guest's tests keep about one CPU busy, so two guests share them. Each gets one thread: an
# emulated CPU spins while it waits for another that has no core.
DISK_TESTS := crypt or inline or xtsproxy
BOTH_HALVES := printf '%s\n' '$(DISK_TESTS)' 'not ($(DISK_TESTS))' | xargs -d '\n' -I {} -P 2
# The stages of test-all and test-series are targets, and report to the folder REPORTS.
report = $(if $(REPORTS),'--junitxml=$(REPORTS)/$(1).xml')
SUITE = $(BIN)/python -m nostall.lab.suite $(if $(SOURCE),--source "$$SOURCE") $(if $(DRY_RUN),--dry-run)
# The debug kernel is slow, so it gets only the tests of our kernel code.
KERNEL_CODE := tests/kernel/tcp tests/kernel/dm_crypt tests/kernel/crypt

# The tests of the commands in nostall.pyz.
HOST_TESTS := $(wildcard $(addprefix tests/unit/,crypt doctor flows kernel proc sysctl trace trial))

.PHONY: dist test-python3.9 test-unit test-lab test-long
.PHONY: demo test test-all test-series test-guest test-debug torture patches watch setup dev all-tools lint
.NOTPARALLEL:

demo: setup
	$(BUILD)
	$(BIN)/nostall demo --series $(SERIES)

# It needs Python 3.11 and pip, and nothing of the lab.
dist:
	$(firstword $(wildcard $(BIN)/python) python3) scripts/dist.py

test-python3.9: dev
	if [ -x $(BIN)/python3.9 ]; then $(BIN)/python3.9 -m pytest -q -m 'not long' $(HOST_TESTS) $(call report,host); \
	else echo "Not tested on Python 3.9, which is unpacked only on Debian 12."; fi

test: lint test-python3.9
	$(BUILD)
	printf '%s\n' tests/unit 'tests/lab --series '$(SERIES) | \
		xargs -L 1 -P 2 $(BIN)/pytest -q -m 'not long'
	$(MAKE) test-guest

test-guest: dev dist
	$(BUILD)
	$(BOTH_HALVES) $(GUEST) --one-thread -- \
		pytest -q -m 'not long' tests/kernel -k {} $(call report,{})
	$(GUEST) --clock instructions -- \
		pytest -q tests/kernel/tcp/test_tcp_never_worse.py -k tick $(call report,tick)

test-debug: dev
	$(BUILD) --flavour debug
	$(BOTH_HALVES) $(GUEST) --one-thread --flavour debug --timeout 14400 -- \
		pytest -q -m 'not long' $(KERNEL_CODE) -k {} $(call report,{})

test-unit: dev
	$(BIN)/pytest tests/unit $(call report,unit)

test-lab: all-tools
	$(BUILD)
	$(BIN)/pytest -m '$(MARKS)' $(or $(TESTS),tests/lab) --series $(SERIES) $(call report,lab)

test-long: all-tools dist
	$(BUILD)
	$(GUEST) --timeout 7200 -- pytest -m long $(or $(TESTS),tests/kernel) $(call report,long)

test-series: all-tools
	@$(SUITE) --series $(SERIES)

test-all: all-tools
	@$(SUITE)

torture: all-tools
	@echo "The seed is $(SEED). To repeat this: make torture $(if $(SOURCE),SOURCE=$$SOURCE,SERIES=$(SERIES)) SEED=$(SEED)"
	$(BUILD) --flavour debug
	$(GUEST) --flavour debug --timeout $$(($(MINUTES) * 60 + 2700)) -- \
		pytest -sv -p no:hypothesispytest tests/kernel/torture --seed $(SEED) --minutes $(MINUTES)
	$(BIN)/pytest -s tests/lab/torture --series $(SERIES) --seed $(SEED)

patches: setup
	$(BIN)/nostall kernel generate

watch: setup
	$(BIN)/nostall kernel watch

# checkpatch comes with the kernel's source, so it runs in tests/lab.
lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file mypy-host.ini
	$(BIN)/lint-imports --no-cache
	shellcheck .ci/run scripts/setup* tools/nostall/lab/vm/*.sh tools/nostall/sysctl/export/*.sh \
		tools/nostall/installer/files/*.sh

setup:
	@scripts/setup

dev:
	@scripts/setup --dev

all-tools:
	@scripts/setup --all
