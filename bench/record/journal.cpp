#include <iostream>

#include "bench/record/evidence.h"

namespace gpuxfer {

void Journal::note(const std::string& text) {
  with([&](Evidence& evidence) { evidence.notes.push_back(text); });
  std::cerr << "gpuxfer-bench: " + text + '\n';
}

void Journal::give_up(const Failure& failure) {
  fail(failure);
  given_up_ = true;
}

void Journal::fail(const Failure& failure) {
  if (given_up_) return;
  with([&](Evidence& evidence) { evidence.failures.push_back(failure); });
  if (failure.kind == FailureKind::not_run) return;
  std::cerr << "gpuxfer-bench: " + (failure.name.empty() ? "" : failure.name + ": ") +
                   failure.message + '\n';
}

}  // namespace gpuxfer
