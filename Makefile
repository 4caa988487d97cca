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
# The debug kernel is slow, so it gets only the tests of our kernel code.
KERNEL_CODE := tests/kernel/tcp tests/kernel/dm_crypt tests/kernel/crypt

# The tests of the commands in nostall.pyz.
HOST_TESTS := $(wildcard $(addprefix tests/unit/,crypt doctor flows kernel proc sysctl trace trial))

ALL_SERIES := $(notdir $(shell ls -vd patches/[0-9]*))
OLDEST := $(firstword $(ALL_SERIES))
NEWEST := $(lastword $(ALL_SERIES))

PASSED := $(if $(findstring n,$(firstword -$(MAKEFLAGS))),listed,passed)
# Make each goal, also after one has failed, and end on a table of their times.
define each_timed
+@table= status=0; \
for goal in $(1); do \
	began=$$(date +%s); \
	if $(MAKE) --no-print-directory $$goal; then verdict=$(PASSED); else verdict=FAILED status=1; fi; \
	took=$$(($$(date +%s) - began)); \
	line=$$(printf '%s %4d min %2d s  make %s' $$verdict $$((took / 60)) $$((took % 60)) "$$goal"); \
	echo "$$line"; table="$$table$$line\n"; \
done; \
printf '\n%b' "$$table"; exit $$status
endef

.PHONY: demo dist patches watch lint setup dev all-tools torture
.PHONY: test test-all test-series test-python3.9 test-unit test-lab test-guest test-long test-debug
.PHONY: test-tcp test-debian test-portability test-releases
.PHONY: test-boot test-cloud test-packages test-selftests test-cryptsetup
.NOTPARALLEL:

demo: setup
	$(BUILD)
	$(BIN)/nostall demo --series $(SERIES)

# It needs Python 3.11 and pip, and nothing of the lab.
dist:
	$(firstword $(wildcard $(BIN)/python) python3) scripts/dist.py

test-all: all-tools
	$(call each_timed,test test-releases test-portability test-debian 'test-tcp SERIES=$(OLDEST)' \
		'test-debug SERIES=$(NEWEST)' 'torture SERIES=$(NEWEST) MINUTES=5')

test-series: all-tools
	$(call each_timed,test-guest test-debug test-long 'test-lab MARKS=each_series')

test: lint test-python3.9
	$(BUILD)
	printf '%s\n' tests/unit 'tests/lab --series '$(SERIES) | \
		xargs -L 1 -P 2 $(BIN)/pytest -q -m 'not long'
	$(MAKE) test-guest

test-python3.9: dev
	@if [ -x $(BIN)/python3.9 ]; then $(BIN)/python3.9 -m pytest -q -m 'not long' $(HOST_TESTS); \
	else \
		echo "$(if $(CI),FAILED,SKIPPED): there is no Python 3.9, which is unpacked only on Debian 12." >&2; \
		exit $(if $(CI),1,0); \
	fi

test-unit: dev
	$(BIN)/pytest tests/unit

test-lab: all-tools
	$(BUILD)
	$(BIN)/pytest -m '$(MARKS)' $(or $(TESTS),tests/lab) --series $(SERIES)

test-guest: dev dist
	$(BUILD)
	$(BOTH_HALVES) $(GUEST) --one-thread -- pytest -q -m 'not long' tests/kernel -k {}
	$(GUEST) --clock instructions -- pytest -q tests/kernel/tcp/test_tcp_never_worse.py -k tick

# A guest for each file, so that one that hangs costs no other.
test-long: all-tools dist
	$(BUILD)
	printf '%s\n' $(or $(TESTS),$$(grep -rl --include='test_*.py' mark.long tests/kernel | sort)) | \
		xargs -L 1 $(GUEST) --timeout 7200 -- pytest -m long

test-debug: dev
	$(BUILD) --flavour debug
	$(BOTH_HALVES) $(GUEST) --one-thread --flavour debug --timeout 14400 -- \
		pytest -q -m 'not long' $(KERNEL_CODE) -k {}

test-tcp: dev
	$(BUILD)
	$(GUEST) --one-thread --timeout 3600 -- pytest -q -m 'not long' tests/kernel/tcp

test-releases: dev
	$(BUILD)
	$(GUEST) --one-thread --timeout 3600 -- pytest -q tests/kernel/test_releases.py

test-debian: all-tools
	$(BIN)/pytest -q tests/lab/crypt/test_debian_modules.py -k '['$(SERIES)']'

test-portability: all-tools
	$(BUILD)
	$(BIN)/pytest -q tests/lab/patches/test_portability.py tests/lab/patches/test_large_pages.py \
		-k 'sparse or arm64' --series $(SERIES)

test-boot: all-tools
	$(BIN)/pytest -m long tests/lab/installer --ignore tests/lab/installer/test_cloud_kernel.py

# CLOUD_DEBS=DIR takes the packages of a finished build.
test-cloud: all-tools
	$(BIN)/pytest -s tests/lab/installer/test_cloud_kernel.py

test-packages: all-tools
	$(BUILD)
	$(BIN)/pytest tests/lab/packages --series $(SERIES)

test-selftests: all-tools
	$(BUILD)
	$(BIN)/pytest tests/lab/patches/test_selftests.py --series $(SERIES)

test-cryptsetup: all-tools
	$(BUILD)
	$(BIN)/pytest tests/lab/crypt/test_cryptsetup_suite.py --series $(SERIES)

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
	shellcheck .ci/run scripts/setup* $$(find tools bench -name '*.sh')

setup:
	@scripts/setup

dev:
	@scripts/setup --dev

all-tools:
	@scripts/setup --all
