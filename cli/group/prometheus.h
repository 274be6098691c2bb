// Prometheus's text format.
#pragma once

#include <fmt/core.h>

#include "base/text.h"
#include "tracker/account.h"

namespace vramshim::prometheus {

inline std::string label(std::string_view name, const std::string& value) {
  std::string escaped;
  // Other control characters have no escape in this format, and the text may go to a terminal.
  for (const char letter : printable(value)) {
    if (letter == '\\' || letter == '"') escaped += '\\';
    escaped += letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

inline std::string device_labels(const DeviceIdentity& device) {
  return label("api", device.api) + "," +
         label("device", device.is_host() ? "pinned" : device.uuid);
}

// `scope` is what the metric is about: a group, a user or a device.
inline std::string heading(std::string_view scope, std::string_view name, std::string_view help) {
  return fmt::format("# HELP vramshim_{0}_{1} {2}.\n# TYPE vramshim_{0}_{1} {3}\n", scope, name,
                     help, name.ends_with("_total") ? "counter" : "gauge");
}

// A value of `unlimited` leaves the series out.
inline std::string sample(std::string_view scope, std::string_view name, const std::string& labels,
                          uint64_t value) {
  return value == unlimited ? ""
                            : fmt::format("vramshim_{}_{}{{{}}} {}\n", scope, name, labels, value);
}

}  // namespace vramshim::prometheus
