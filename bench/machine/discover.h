#pragma once

#include "bench/machine/machine.h"

namespace gpuxfer {

// The facts that need no working GPU, so that a failure to start can be explained with them.
Machine discover_host();

// Adds the GPUs that CUDA offers, without creating a context on any. Throws cuda::Error.
void discover_gpus(Machine& machine);

// Creates the GPU's context, loads the kernels and reads its free memory. Throws cuda::Error.
void start(Gpu& gpu);

}  // namespace gpuxfer
