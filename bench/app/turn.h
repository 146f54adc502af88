// `gpuxfer` locks the GPUs of a run, and only this process can tell which those are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/machine/machine.h"

namespace gpuxfer {

// Whether `gpuxfer` started this process as a part of a run that measures.
bool takes_turns();

// Writes the GPUs' addresses as one line to the pipe $GPUXFER_TURN_ASK, and waits for a line from
// $GPUXFER_TURN_ANSWER. That is empty once they are locked, or else the reason, which is returned.
std::optional<std::string> wait_for_turn(const std::vector<Gpu*>& gpus);

}  // namespace gpuxfer
