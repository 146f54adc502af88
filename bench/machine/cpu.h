// What the CPU does to buffers: the host's counterpart of kernels.h, and part of the seam.
#pragma once

#include <cstddef>

#include "kernels/pattern.h"

namespace gpuxfer::cpu {

// Spans are aligned to 16 bytes and a multiple of 16 long.
void paint(std::byte* span, std::size_t bytes, Pattern pattern);
Tally inspect(const std::byte* span, const Expectation& expected);

// Reads one byte of each page, which brings the page into being or onto the host.
void touch(const std::byte* memory, std::size_t bytes);

void copy(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace gpuxfer::cpu
