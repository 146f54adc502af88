// The only user of Google Benchmark.
#pragma once

#include <memory>

#include "bench/app/options.h"
#include "bench/app/session.h"

namespace gpuxfer {

class Harness {
 public:
  // Throws UsageError for a flag that Google Benchmark does not know, or a file it cannot write.
  Harness(const char* program, const Options& options, Journal& journal);
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;
  ~Harness();

  // Registers and runs the session's cases.
  void run(Session& session);

  // Ends each JSON output with the evidence, whatever has been written so far, and returns whether
  // that worked. Any thread may call it, and nothing is written after it.
  bool close();

 private:
  class Reporter;

  void pass_flags(std::vector<std::string> flags);

  const Options& options_;
  std::string program_;  // Google Benchmark keeps a pointer to it.
  std::unique_ptr<Reporter> display_;
  std::unique_ptr<Reporter> file_;
};

}  // namespace gpuxfer
