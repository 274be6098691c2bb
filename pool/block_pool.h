// A thread cache's blocks that can stand in for one another: those of one backend, context and
// shape.
#pragma once

#include <tsl/robin_map.h>

#include <memory>

#include "pool/bins.h"
#include "pool/request.h"

namespace vramshim {

class Backend;

// For aligned keys, in a table that uses the low bits of the hash.
struct SpreadBits {
  size_t operator()(size_t key) const { return key * 0x9e3779b97f4a7c15 >> 36; }
};

// What was freed on one stream and is not yet known to be finished with.
struct StreamCache
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  BlockQueue in_order_freed;
  Bins bins;
};

struct BlockPool {
  Backend* backend = nullptr;
  Context* context = nullptr;
  ContextId context_id = never_current;
  Shape shape;
  size_t pitch = 0;
  size_t records = 0;  // live ones too
  LentEvents events;
  BlockPool* in_central = nullptr;  // the central cache's, for a backend that keeps blocks there
  size_t repeats = 0;  // how many pieces in a row the thread has freed and then asked for again
  // Pitched blocks of one shape are all alike, and there may be thousands of shapes. They have no
  // bins but `unsized`. Beside other bins, that one is never searched.
  std::unique_ptr<Bins> idle;
  Bin unsized;
  uint64_t done_through = 0;  // the bins' pending blocks are done up to this serial
  bool keeps_up = true;       // whether the last of their events to be asked about was done

  BlockPool() { unsized.size = 1; }
  bool is_done(const Block& pending) const { return pending.serial <= done_through; }
  Bin& bin_for(size_t capacity) { return idle != nullptr ? idle->open(capacity) : unsized; }

  [[gnu::always_inline]] StreamCache* find_stream_cache(StreamId stream) {
    return stream == last_stream_ ? last_stream_cache_ : look_up(stream);
  }
  // Null if host memory is out.
  [[gnu::always_inline]] StreamCache* stream_cache(StreamId stream) {
    StreamCache* known = find_stream_cache(stream);
    return known != nullptr ? known : add_stream_cache(stream);
  }

  // These are for stream caches that are empty. Each takes some 17 KiB.
  void forget_stream(StreamId stream);
  void forget_streams();

 private:
  static constexpr size_t streams_always_kept = 128;

  StreamCache* look_up(StreamId stream);
  StreamCache* add_stream_cache(StreamId stream);

  StreamId last_stream_ = default_stream;
  StreamCache* last_stream_cache_ = nullptr;
  tsl::robin_map<StreamId, std::unique_ptr<StreamCache>, SpreadBits> stream_caches_;
  size_t prune_at_ = streams_always_kept;
};

}  // namespace vramshim
