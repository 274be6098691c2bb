#include "metadata.h"

#include <string_view>

#include "entry.h"

namespace sim {
namespace {

struct Value {
  uint64_t number = 0;
  std::string_view text;
  std::vector<Value> items;  // a map alternates keys and values

  const Value* find(std::string_view key) const {
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i].text == key) return &items[i + 1];
    }
    return nullptr;
  }

  const Value& at(const char* key) const {
    const Value* value = find(key);
    if (value == nullptr) die("a code object's metadata lacks %s", key);
    return *value;
  }
};

class Reader {
 public:
  explicit Reader(const uint8_t* start) : next_(start) {}

  Value value() {
    const uint8_t tag = *next_++;
    if (tag < 0x80) return {tag, {}, {}};
    if (tag < 0x90) return items(uint64_t{2} * (tag & 0xf));
    if (tag < 0xa0) return items(tag & 0xf);
    if (tag < 0xc0) return text(tag & 0x1f);
    if (tag <= 0xc3) return {tag == 0xc3, {}, {}};
    if (tag >= 0xcc && tag <= 0xcf) return {number(1 << (tag - 0xcc)), {}, {}};
    if (tag >= 0xd9 && tag <= 0xdb) return text(number(1 << (tag - 0xd9)));
    if (tag == 0xdc || tag == 0xdd) return items(number(2 << (tag - 0xdc)));
    if (tag == 0xde || tag == 0xdf) return items(2 * number(2 << (tag - 0xde)));
    die("a code object's metadata has the unexpected tag %#x", tag);
  }

 private:
  uint64_t number(int width) {
    uint64_t result = 0;
    while (width-- > 0) result = result << 8 | *next_++;
    return result;
  }

  Value text(uint64_t size) {
    next_ += size;
    return {0, {reinterpret_cast<const char*>(next_ - size), size}, {}};
  }

  Value items(uint64_t count) {
    Value result;
    while (count-- > 0) result.items.push_back(value());
    return result;
  }

  const uint8_t* next_;
};

}  // namespace

ArgumentOffsets read_argument_offsets(const uint8_t* note) {
  const Value root = Reader(note).value();
  ArgumentOffsets result;
  for (const Value& kernel : root.at("amdhsa.kernels").items) {
    auto& offsets = result[std::string(kernel.at(".symbol").text)];
    const Value* arguments = kernel.find(".args");
    if (arguments == nullptr) continue;
    for (const Value& argument : arguments->items) {
      if (argument.at(".value_kind").text.starts_with("hidden_")) continue;
      offsets.push_back(argument.at(".offset").number);
    }
  }
  return result;
}

}  // namespace sim
