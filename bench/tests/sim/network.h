// The simulated machine's network devices.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpuxfer::sim {

// The files of sysfs by their paths, and the names in one of its folders.
std::map<std::string, std::string> network_files();
std::vector<std::string> network_folder(const std::string& path);

// What NCCL would choose, and what it would carry out of this node.
struct Transport {
  std::string name;
  double gb_per_s;
};
Transport transport();

}  // namespace gpuxfer::sim
