#pragma once

#include "bench/plan/plan.h"

namespace gpuxfer {

// Skips the largest cases until the rest fit the profile's budget and the memory that is free.
void fit(Plan& plan, const Machine& machine, const Request& request, const Refusals& refusals);

// What a plan may ask of a GPU.
std::size_t usable_memory(const Gpu& gpu);

// Lowers the limit that `pool` falls under to well below what `pools` asks of it.
void note_refusal(Refusals& refusals, const PoolSizes& pools, const Pool& pool);

}  // namespace gpuxfer
