#include "bench/app/failure.h"

#include "bench/measure/meter.h"

namespace gpuxfer {

Failure failure_of(const std::string& name, const std::exception& error) {
  Failure failure{.kind = FailureKind::error, .name = name, .message = error.what()};
  if (const auto* cuda = dynamic_cast<const cuda::Error*>(&error))
    failure.cuda_error = cuda->code();
  if (const auto* nccl = dynamic_cast<const nccl::Error*>(&error))
    failure.nccl_error = nccl->code();
  if (dynamic_cast<const Busy*>(&error) != nullptr) failure.kind = FailureKind::busy;
  if (dynamic_cast<const WrongElsewhere*>(&error) != nullptr) failure.kind = FailureKind::not_run;
  if (const auto* wrong = dynamic_cast<const WrongData*>(&error)) {
    failure.kind = FailureKind::wrong_data;
    failure.wrong = wrong->bytes;
    failure.ends = {wrong->source, wrong->destination};
  }
  return failure;
}

}  // namespace gpuxfer
