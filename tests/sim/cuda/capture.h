// Stream capture: what it records, and what it forbids meanwhile.
#pragma once

#include "graph.h"
#include "stream.h"

namespace gpusim {

struct Capture {
  uint64_t id = next_id();
  uint64_t thread = this_thread().id;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool invalidated = false;
  std::vector<std::shared_ptr<Stream>> streams;  // the origin first; empty once it has ended
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  CUgraph graph_handle = nullptr;
};

// Launches the node, or adds it to the graph that the stream is capturing.
CUresult submit(Stream& stream, Node node);

// Each of these invalidates the captures that it conflicts with.
CUresult invalidate(Capture& capture, CUresult error);
CUresult check_unsafe_call();                         // depends on the capture modes
CUresult check_usable(const Stream& stream);          // for work that a capture can record
CUresult forbid_capture_of(const Stream& stream);     // for work that it cannot
CUresult forbid_captures_in(const Context& context);  // for calls that span all its streams

CUresult join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                      const Progress& seen);
void abandon_capture(Stream& stream);

}  // namespace gpusim
