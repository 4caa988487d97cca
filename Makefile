# SPDX-License-Identifier: GPL-2.0-only
# SOURCE=DIR|TARBALL builds from your own Linux 6.12 instead of Debian's.

BIN := .venv/bin
BUILD = $(BIN)/nostall kernel build $(if $(SOURCE),--source "$$SOURCE")
# A guest's tests keep about one CPU busy, so two guests share them.
DISK_TESTS := crypt or inline or xtsproxy

.PHONY: demo test test-all test-debug setup dev lint
.NOTPARALLEL:

demo: setup
	$(BUILD)
	$(BIN)/nostall demo

test: lint
	$(BIN)/pytest -m 'not long' tests/unit
	$(BUILD)
	$(BIN)/pytest -m 'not long' tests/lab
	printf '%s\n' '$(DISK_TESTS)' 'not ($(DISK_TESTS))' | xargs -d '\n' -n 1 -P 2 \
		$(BIN)/nostall vm run -- pytest -q -m 'not long' tests/kernel -k

test-all: test
	$(BIN)/pytest -m long tests/unit tests/lab
	$(BIN)/nostall vm run --timeout 7200 -- pytest -m long tests/kernel
	$(MAKE) test-debug

test-debug: dev
	$(BUILD) --flavour debug
	$(BIN)/nostall vm run --flavour debug --timeout 7200 -- pytest -m 'not long' tests/kernel

# checkpatch comes with the kernel's source, so it runs in tests/lab.
lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	shellcheck .ci/run scripts/setup tools/nostall/vm/*.sh

setup:
	@scripts/setup

dev:
	@scripts/setup --dev
