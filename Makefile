# A front for CMake. BUILD names the build folder, and SANITIZE is a -fsanitize= list.
BUILD ?= build
JOBS ?= $(shell nproc)
# The tests compile every GPU kernel, so without a toolkit they take NVRTC from NVIDIA's wheel.
NVRTC_WHEEL ?= $(if $(shell command -v nvcc),,nvidia-cuda-nvrtc)
MAKEFLAGS += --no-print-directory

.PHONY: all configure demo test clean

all: configure
	@cmake --build $(BUILD) -j $(JOBS)

configure:
	@cmake -S . -B $(BUILD) -DBRIM_SANITIZE=$(SANITIZE) --log-level=WARNING $(CMAKE_FLAGS)

demo: all
	$(BUILD)/bin/demo

test: all $(BUILD)/venv/installed
	@cmake --build $(BUILD) -j $(JOBS) --target tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure $(CTEST_FLAGS)

$(BUILD)/venv/installed: tests/requirements.txt
	python3 -m venv --system-site-packages $(BUILD)/venv
	$(BUILD)/venv/bin/python -m pip install --quiet --disable-pip-version-check -r $< $(NVRTC_WHEEL)
	@touch $@

clean:
	rm -rf $(BUILD)
