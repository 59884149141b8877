# The test libraries and programs for the tests of correlation. gpu.mk finds nvcc.

WORK := $(FIXTURES)/work
WORK_SOURCE := tests/fixtures/work
# Unoptimised, so that each function keeps its own address and its own return.
WORK_FLAGS = $(FIXTURE_FLAGS) -O0 -o $@ $(FIXTURE_INPUTS) -Wl,-rpath,'$$ORIGIN' -Wl,-rpath-link,$(WORK)
WORK_LIBRARIES := $(addprefix $(WORK)/,libcuda.so.1 libcudart.so.13 libamdhip64.so.6 \
	libze_loader.so.1 librocblas.so.4 librocsolver.so.0 libscipy_openblas64_.so)
WORK_PROGRAMS := $(addprefix $(WORK)/,pool conjugate_gradient $(if $(NVCC),kernels_static kernels_shared))

fixtures: $(if $(filter $(shell uname -m),$(ARCH)),$(WORK_LIBRARIES) $(WORK_PROGRAMS))

$(WORK)/libcuda.so.1: $(WORK_SOURCE)/libdriver.c
$(WORK)/libcudart.so.13: $(WORK_SOURCE)/libruntime.c $(WORK)/libcuda.so.1
$(WORK)/libamdhip64.so.6: $(WORK_SOURCE)/libruntime.c
$(WORK)/libze_loader.so.1: $(WORK_SOURCE)/liblists.c
$(WORK)/libscipy_openblas64_.so: $(WORK_SOURCE)/libwheel.c
$(WORK)/librocblas.so.4: $(WORK_SOURCE)/librocblas.cpp $(WORK)/libamdhip64.so.6
$(WORK)/librocsolver.so.0: $(WORK_SOURCE)/librocsolver.cpp $(WORK)/librocblas.so.4 \
	$(WORK)/libamdhip64.so.6

$(WORK_LIBRARIES): $(wildcard $(WORK_SOURCE)/*.h)
	@mkdir -p $(@D)
	$(if $(filter %.cpp,$^),$(CXX),$(CC)) $(if $(findstring cudart,$(@F)),-DAS_CUDA) \
		-fPIC -shared -Wl,-soname,$(@F) $(WORK_FLAGS)

$(WORK)/pool: $(WORK_SOURCE)/pool.cpp $(FIXTURES)/steps.o $(WORK)/libamdhip64.so.6
	$(CXX) $(WORK_FLAGS)

$(WORK)/conjugate_gradient: $(WORK_SOURCE)/conjugate_gradient.cpp $(WORK_SOURCE)/poisson.h
	@mkdir -p $(@D)
	$(CXX) $(WORK_FLAGS) -g0 -s -lOpenCL

$(WORK)/kernels_%: $(WORK_SOURCE)/kernels.cu
	@mkdir -p $(@D)
	$(NVCC) -O2 -cudart $* -o $@ $< $(NVCC_RUN_PATH)
