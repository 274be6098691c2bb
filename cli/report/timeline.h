// Any number of samples, thinned to a bounded number that still shows every high point.
#pragma once

#include <vector>

#include "cli/report/profile.h"

namespace vramshim::report {

class Timeline {
 public:
  explicit Timeline(size_t most_samples) : most_spans_(most_samples / 3) {}

  // Times never fall.
  void add(const Profile::Sample& sample);
  std::vector<Profile::Sample> samples() const;

 private:
  struct Point : Profile::Sample {
    uint64_t serial = 0;  // many may share a time
  };

  struct Span {
    Point most_live;
    Point most_charged;
    Point last;

    void extend(const Span& later);
  };

  void append(const Span& span);

  size_t most_spans_;
  int width_bits_ = 0;  // a span covers 2 to this power nanoseconds
  uint64_t added_ = 0;
  std::vector<Span> spans_;  // only those with samples
};

}  // namespace vramshim::report
