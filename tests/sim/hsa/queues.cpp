// AQL queues: each runs its packets in order, independently of the others.
#include <vector>

#include "entry.h"
#include "kernels.h"
#include "lock.h"
#include "signals.h"

namespace sim {
namespace {

union Packet {
  uint16_t header;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
};

struct Queue {
  hsa_queue_t abi{};  // first: the caller's pointer points at it
  std::atomic<uint64_t> write_index{0};
  std::atomic<uint64_t> read_index{0};
  std::vector<Packet> ring;
  Lane lane;
};

Queue& get(const hsa_queue_t* queue) {
  return *reinterpret_cast<Queue*>(const_cast<hsa_queue_t*>(queue));
}

int type_of(uint16_t header) { return header & 0xff; }

void run(const Packet& packet) {
  const uint64_t started = now();
  switch (type_of(packet.header)) {
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
      run_kernel(packet.dispatch.kernel_object, packet.dispatch.kernarg_address);
      return complete(packet.dispatch.completion_signal, started);
    case HSA_PACKET_TYPE_BARRIER_AND:
      for (const hsa_signal_t signal : packet.barrier.dep_signal) {
        if (signal.handle != 0) wait_for_zero(signal);
      }
      return complete(packet.barrier.completion_signal, started);
    default:
      die("packets of type %d are not simulated", type_of(packet.header));
  }
}

void run_packets(Queue& queue) {
  for (;;) {
    Packet& slot = queue.ring[queue.read_index % queue.ring.size()];
    if (type_of(__atomic_load_n(&slot.header, __ATOMIC_ACQUIRE)) == HSA_PACKET_TYPE_INVALID) return;
    // Orders the packet after its writer for ThreadSanitizer, which cannot see HIP store a header.
    if (queue.read_index >= queue.write_index) return;
    const Packet packet = slot;
    __atomic_store_n(&slot.header, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELEASE);
    ++queue.read_index;
    run(packet);
  }
}

}  // namespace
}  // namespace sim

using namespace sim;

hsa_status_t hsa_queue_create(hsa_agent_t, uint32_t size, hsa_queue_type32_t type,
                              void (*)(hsa_status_t, hsa_queue_t*, void*), void*, uint32_t,
                              uint32_t, hsa_queue_t** out) {
  SIM_ENTER();
  if (size == 0 || (size & (size - 1)) != 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  Queue* queue = nullptr;
  {
    const Hold hold(Lock::kWorkers);
    auto& queues = forever<std::deque<Queue>>();
    queue = &queues.emplace_back();
    queue->abi.id = queues.size();
  }
  queue->ring.resize(size);
  for (Packet& packet : queue->ring) packet.header = HSA_PACKET_TYPE_INVALID;
  queue->abi.type = type;
  queue->abi.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
  queue->abi.base_address = queue->ring.data();
  queue->abi.size = size;
  queue->abi.doorbell_signal = create_doorbell(queue->lane, [queue] { run_packets(*queue); });
  *out = &queue->abi;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  SIM_ENTER();
  destroy_signal(queue->doorbell_signal);
  get(queue).lane.post([queue] { get(queue).ring = std::vector<Packet>(); });
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  SIM_COUNT();
  return get(queue).write_index.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  SIM_COUNT();
  return get(queue).write_index;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  SIM_COUNT();
  return get(queue).read_index;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  SIM_COUNT();
  return get(queue).read_index;
}
