#pragma once

#include "bench/plan/plan.h"

namespace gpuxfer {

// Adds a collective's cases, over all the chosen GPUs of all the job's processes, or why it has
// none.
void plan_collective(Plan& plan, const Mode& mode, const Machine& machine, const Request& request);

// Whether NCCL is worth loading: the request has a collective, and there are two ranks for it.
bool needs_nccl(const Machine& machine, const Request& request);

}  // namespace gpuxfer
