// Steps that ask about pointers and devices.
#include <string.h>

#include "model.h"

// HIP's pool hands out whichever larger block is ready, with its old size and buffer ID.
static bool is_recycled(const struct target* target) {
  return model.vendor.is_hip && target->block && target->block->kind == ORDERED;
}

static void observe_address(const char* name, const void* answer, const struct target* target) {
  observe_pointer(name, answer, target->base, target->block ? target->block->bytes : 0);
}

static void observe_size(uint64_t bytes, const struct target* target) {
  if (!is_recycled(target)) observe_number("size", bytes);
}

static void observe_buffer_id(uint64_t id, struct block* block) {
  static uint64_t recent[1024];
  static size_t count;
  if (block->buffer_id) {
    observe("id=%s", id == block->buffer_id ? "same" : "changed");
    return;
  }
  bool is_new = true;
  for (size_t i = 0; i < COUNT(recent); ++i) is_new &= recent[i] != id;
  observe("id=%s", is_new ? "new" : "reused");
  block->buffer_id = recent[count++ % COUNT(recent)] = id;
}

static void observe_attribute(int attribute, uint64_t value, const struct target* target) {
  struct block* block = target->block;
  switch (attribute) {
    case ATTRIBUTE_CONTEXT:
    case ATTRIBUTE_POOL:
      observe_pointer("handle", (void*)value, NULL, 0);
      break;
    case ATTRIBUTE_DEVICE_POINTER:
    case ATTRIBUTE_HOST_POINTER:
    case ATTRIBUTE_RANGE_START:
      observe_address("pointer", (void*)value, target);
      break;
    case ATTRIBUTE_RANGE_SIZE:
      observe_size(value, target);
      break;
    case ATTRIBUTE_BUFFER_ID:
      if (is_recycled(target)) break;
      if (block && value != UNTOUCHED && (model.vendor.is_hip ? (uint32_t)value : value) != 0) {
        observe_buffer_id(value, block);
      } else {
        observe_number("id", value);
      }
      break;
    default:
      observe_number("value", value);
  }
}

static int any_attribute(const struct target* target) {
  static const int corrected[] = {ATTRIBUTE_BUFFER_ID, ATTRIBUTE_RANGE_START, ATTRIBUTE_RANGE_SIZE};
  const int attribute = one_in(2) ? ANY(corrected) : 1 + (int)below(ATTRIBUTE_POOL);
  // For its type, HIP 5.2 reads an unknown pointer as an array's handle.
  const bool is_known = target->block && target->block->state == LIVE &&
                        target->pointer < target->base + target->block->bytes;
  if (model.vendor.is_hip5 && attribute == ATTRIBUTE_TYPE && !is_known) return 0;
  return attribute == ATTRIBUTE_P2P_TOKENS ? 0 : attribute;  // tokens vary; 0 is invalid
}

static void ask_attribute(const struct target* target) {
  const int attribute = any_attribute(target);
  uint64_t value = UNTOUCHED;
  void* output = one_in(30) ? NULL : &value;
  CALL(vendor_attribute(output, attribute, target->pointer), "attribute %d of %s%s", attribute,
       target->name, output ? "" : " null-output");
  observe_attribute(attribute, value, target);
}

static void ask_attributes(const struct target* target) {
  int attributes[3];
  uint64_t values[] = {UNTOUCHED, UNTOUCHED, UNTOUCHED};
  void* outputs[] = {&values[0], &values[1], &values[2]};
  for (int i = 0; i < 3; ++i) attributes[i] = any_attribute(target);
  const int code =
      CALL(vendor_attributes(3, attributes, outputs, target->pointer), "attributes %d,%d,%d of %s",
           attributes[0], attributes[1], attributes[2], target->name);
  if (code != GPU_OK) return;  // no vendor says which outputs it has written
  for (int i = 0; i < 3; ++i) observe_attribute(attributes[i], values[i], target);
}

static void ask_range(const struct target* target) {
  void* base = (void*)UNTOUCHED;
  size_t bytes = UNTOUCHED;
  const size_t omitted = model.vendor.is_hip ? 0 : below(8);  // HIP crashes on a null output
  CALL(vendor_range(omitted == 1 ? NULL : &base, omitted == 2 ? NULL : &bytes, target->pointer),
       "range of %s", target->name);
  observe_address("base", base, target);
  observe_size(bytes, target);
}

static void ask_description(const struct target* target) {
  if (!model.vendor.describe) return;
  struct description answer;
  memset(&answer, (unsigned char)UNTOUCHED, sizeof answer);
  CALL(model.vendor.describe(&answer, target->pointer), "describe %s", target->name);
  observe("type=%d owner=%d managed=%d flags=%#x", answer.type, answer.device, answer.is_managed,
          answer.flags);
  observe_address("device-pointer", answer.device_pointer, target);
  observe_address("host-pointer", answer.host_pointer, target);
}

static void ask_size(const struct target* target) {
  if (!model.vendor.size_of) return;
  size_t bytes = UNTOUCHED;
  CALL(model.vendor.size_of(target->pointer, &bytes), "size of %s", target->name);
  observe_size(bytes, target);
}

static void ask_host_flags(const struct target* target) {
  unsigned flags = (unsigned)UNTOUCHED;
  CALL(vendor_host_flags(&flags, target->pointer), "host-flags of %s", target->name);
  observe_number("flags", flags);
}

static void ask_device_pointer(const struct target* target) {
  void* pointer = (void*)UNTOUCHED;
  CALL(vendor_device_pointer(&pointer, target->pointer), "device-pointer of %s", target->name);
  observe_address("pointer", pointer, target);
}

// These two leave a mark on the allocation, which the next owner of its block must not see.
static void mark(const struct target* target) {
  struct gpu_ipc_handle handle;
  if (model.avoids[MARKS] || !one_in(3) || is_recycled(target)) return;
  // The simulators copy what is exported.
  if (one_in(2) && (!target->block || target->block->bytes < 8 * MIB)) {
    CALL(gpu_ipc_export(&handle, target->pointer), "export %s", target->name);
  } else if (model.vendor.set_sync_memops) {
    CALL(model.vendor.set_sync_memops(target->pointer), "set-sync-memops %s", target->name);
  }
}

static size_t any_offset(const struct block* block) {
  // No allocation starts between multiples of 256, so there the end is unknown in every run.
  // Newer HIP takes the rest of the page for memory of another library, and makes up an answer.
  const bool end_is_unknown =
      block->bytes % 256 != 0 && block->kind != ORDERED && !model.vendor.answers_for_whole_pages;
  const size_t offsets[] = {0, below(block->bytes), block->bytes - 1,
                            end_is_unknown ? block->bytes : 0};
  return ANY(offsets);
}

void step_query(void) {
  static void (*const questions[])(const struct target*) = {
      ask_attribute,   ask_attribute, ask_attribute,  ask_attributes,     ask_range, ask_range,
      ask_description, ask_size,      ask_host_flags, ask_device_pointer, mark};

  struct block* block = one_in(3) ? any_block(STALE) : NULL;
  if (!block && !one_in(12)) block = any_block(LIVE);
  if (block && (block->kind == ARRAY || (block->kind == ORDERED && model.avoids[VENDOR_POOL]))) {
    return;
  }
  const struct target target = block ? target_in(block, any_offset(block)) : foreign_target();
  const bool may_be_elsewhere = block && block->kind != PINNED && block->kind != REGISTERED;
  (model.avoids[PLACEMENT] && may_be_elsewhere ? ask_range : ANY(questions))(&target);
}

void step_memory_info(void) {
  size_t free_bytes = UNTOUCHED, total = UNTOUCHED;
  CALL(gpu_memory_info(&free_bytes, &total), "memory-info");
  // HIP 5.2 keeps a count of its own, which can pass the total.
  if (!model.vendor.is_hip5) observe("free-within-total=%d", free_bytes <= total);
  if (!model.avoids[TOTALS]) observe_number("total", total);
}
