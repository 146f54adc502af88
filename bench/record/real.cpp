#include "bench/record/evidence.h"

namespace gpuxfer {

const bool simulated = false;

}  // namespace gpuxfer
