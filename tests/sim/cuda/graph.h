// Graphs. The nodes run one after another, in the order in which they were captured.
#pragma once

#include "handles.h"
#include "stream.h"

namespace gpusim {

struct GraphBlock;

struct Node {
  CUgraphNodeType type;
  std::function<void(Stream&)> launch;
  std::shared_ptr<GraphBlock> block = nullptr;  // of an allocation or free node
};

struct Graph {
  std::list<Node> nodes;
  std::weak_ptr<void> instance;
};

Handles<CUgraph, Graph>& graphs();

// What the stream-ordered calls become in a capture.
CUresult capture_allocation(Stream& stream, int device, size_t size, CUdeviceptr* address);
CUresult capture_free(Stream& stream, CUdeviceptr address);

bool is_graph_address(CUdeviceptr address);

}  // namespace gpusim
