// What a program asks of a pool, and what it gets.
#pragma once

#include <algorithm>
#include <compare>

#include "base/function_ref.h"
#include "base/units.h"
#include "pool/context.h"

namespace vramshim {

// What a block remembers of the call that made it. It is reused only for an equal shape.
struct Shape {
  size_t flags = 0;
  size_t width = 0;
  size_t height = 0;
  size_t depth = 0;

  auto operator<=>(const Shape&) const = default;
};

struct AllocResult {
  Address base = 0;
  size_t pitch = 0;
  size_t bytes = 0;           // if only the vendor could tell, else 0
  bool nulls_output = false;  // after a refusal, as the vendor would
};

// The vendor's own call, for a miss.
using Obtain = FunctionRef<Status(size_t bytes, AllocResult& result)>;

// When the cache gives way to a request that the device has no room for.
enum class MakeRoom : uint8_t {
  after_failure,
  beforehand,       // the vendor might leave a trace of a failure, or use slower memory instead
  beforehand_only,  // the vendor might not survive a failure, so it is asked once
};

struct Request {
  Context* context = nullptr;
  Kind kind = Kind::device;
  size_t bytes = 0;  // an estimate for pitched memory
  Obtain obtain;
  Shape shape{};
  StreamId stream = default_stream;
  void* vendor_pool = nullptr;
  StackId stack = no_stack;
  MakeRoom make_room = MakeRoom::after_failure;
  bool is_graph_launch = false;  // its memory is charged as the vendor reports it, with no record
  bool may_spill = false;
  bool ignores_captures = false;  // no capture objects to the program's call, of whatever kind
  bool may_reuse = true;
  bool is_for_default_pool = false;
  bool vendor_pool_hides_rounding = false;  // it reports the sizes asked for, not those taken

  bool is_allowed_in_capture() const {
    return ignores_captures || kind == Kind::stream_ordered || kind == Kind::vendor_pool;
  }
};

// The blocks that may serve a request.
struct Fit {
  size_t least = 0;    // capacity
  size_t rounded = 0;  // what a new block would be charged
  size_t most = 0;     // charge
};

// A block serves a request of half its size or more, while there is slack to spare.
constexpr size_t largest_fit(size_t rounded, size_t spare_slack) {
  return rounded + std::min({rounded, spare_slack, SIZE_MAX - rounded});
}

}  // namespace vramshim
