# `sudo make check-gpu`, for a machine with an NVIDIA GPU, the CUDA toolkit and perhaps no network.
# It installs and downloads nothing, so it takes the static binary as it finds it.

GPU_CHECK := $(BUILD)/check-gpu
GPUTRACE ?= $(BUILD)/static/gputrace
TORCH_PYTHON ?= python3
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC_RUN_PATH = -Xlinker -rpath,$(abspath $(dir $(realpath $(NVCC)))../lib64)

.PHONY: check-gpu

check-gpu: $(GPU_CHECK)/workload_static $(GPU_CHECK)/workload_shared
	@python3 -B tools/check_gpu/check.py $(GPUTRACE) $(GPU_CHECK) --torch-python $(TORCH_PYTHON) \
		$(CHECK_GPU_FLAGS)

$(GPU_CHECK)/workload_%: tools/check_gpu/workload.cu
	@test -n "$(NVCC)" || { echo "check-gpu: no nvcc; install the CUDA toolkit or set NVCC=PATH" >&2; exit 1; }
	@mkdir -p $(@D)
	$(NVCC) -O2 -arch=native -cudart $* -o $@ $< -lcublas -lcusolver $(NVCC_RUN_PATH)
