# A thin front for CMake. docs/testing.md describes the targets.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PROMPT ?= Why is the sky blue? Answer in a few sentences.
export PROMPT MODEL

# A newer compiler's new warning should not stop a user's build. CI asks for -Werror.
first_time_flags = $(if $(wildcard $(BUILD)/CMakeCache.txt),,-DPACELINE_WERROR=OFF)
configure = cmake -S . -B $(BUILD) --log-level=WARNING $(first_time_flags) $(CMAKE_FLAGS)
compile = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)
page_libraries = scripts/page-libraries.sh || echo "Building without some of the libraries that format the page's replies." >&2
products = --target paceline_command paceline_shared paceline_static paceline_man_page

.PHONY: all run test test-programs test-cuda test-cuda-emulated install package docs lint clean
.NOTPARALLEL:

all:
	@scripts/packages.sh check build
	@$(page_libraries)
	@$(configure)
	@$(compile) $(products) paceline_modules

run:
	@scripts/packages.sh install build
	@scripts/packages.sh install page || true
	@$(page_libraries)
	@$(configure) >&2
	@$(compile) --target paceline_command >&2
	@$(BUILD)/paceline run $${MODEL:+-m "$$MODEL"} --no-think -n 400 -- "$$PROMPT" </dev/null

test-programs:
	@scripts/packages.sh install build test
	@scripts/packages.sh install browser package || echo "The tests that need those will be skipped."
	@scripts/packages.sh install page || true
	@$(page_libraries)
	@$(configure) -DPACELINE_TESTS=ON
	@$(compile)

test: test-programs
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)
	@PACELINE_BUILD=$(BUILD) scripts/test-env.sh pytest -n $(JOBS) $(PYTEST_FLAGS)

test-cuda:
	@scripts/packages.sh install build test cuda
	@$(configure) -DPACELINE_TESTS=ON -DPACELINE_CUDA=ON
	@$(compile) --target paceline_cuda_tests paceline_command shape_model
	@scripts/check-cuda.sh $(BUILD)

test-cuda-emulated: override BUILD := $(BUILD)-asan
test-cuda-emulated:
	@scripts/packages.sh install build test cuda
	@$(configure) -DPACELINE_TESTS=ON -DPACELINE_CUDA=EMULATED -DPACELINE_SANITIZE=address,undefined
	@$(compile) --target paceline_cuda_tests
	@ctest --test-dir $(BUILD) --label-regex cuda --parallel $(JOBS) --output-on-failure --no-tests=error

# The shell leaves the ~ in PREFIX=~/x alone.
install: all
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

package:
	@scripts/packages.sh install build
	@if command -v dpkg >/dev/null; then scripts/packages.sh install package page; fi
	@scripts/page-libraries.sh
	@$(MAKE) --no-print-directory all
	@cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/packages

docs:
	@scripts/packages.sh check build
	@$(configure)
	@$(compile) --target option_docs
	@$(BUILD)/option_docs docs/*.md

lint:
	@scripts/packages.sh install build test lint
	@$(configure) -DPACELINE_TESTS=ON
	@scripts/lint.sh $(BUILD) $(JOBS)

clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan build-fuzz
