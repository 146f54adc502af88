add_library(gpuxfer_kernels STATIC copy.cu heat.cu load.cu pattern.cu spin.cu)
target_include_directories(gpuxfer_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(gpuxfer_kernels PRIVATE -Wno-deprecated-gpu-targets)
