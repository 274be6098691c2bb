// Adds records to a trace, each of them whole or not at all.
#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "tracker/trace/format.h"
#include "tracker/trace/mapped_file.h"

namespace vramshim::trace {

// The fields of a record of any length.
class Body {
 public:
  static constexpr size_t longest_text = 4096;

  Body& number(uint64_t value) {
    std::array<char, longest_number> digits{};
    bytes_.append(digits.data(), put_number(digits.data(), value));
    return *this;
  }
  Body& text(std::string_view value) {
    value = value.substr(0, longest_text);
    number(value.size()).bytes_.append(value);
    return *this;
  }
  operator std::string_view() const { return bytes_; }

 private:
  std::string bytes_;
};

// Returns the end of what it wrote. The process may die at any store, so the length goes first and
// the type last: a reader can then tell half a record from damage.
[[gnu::always_inline]] inline char* put_record(char* record, RecordType type, std::string_view body,
                                               RunningCheck& so_far) {
  char* at = put_number(record + 1, body.size());
  const char type_byte = static_cast<char>(type);
  RunningCheck check = so_far;  // a copy, which no store of a char can alias
  check.add(type_byte);
  check.add({record + 1, at});
  std::atomic_signal_fence(std::memory_order_seq_cst);
  for (const char byte : body) check.add(*at++ = byte);
  *at++ = static_cast<char>(check.value());
  *at++ = static_cast<char>(check.value() >> 8);
  so_far = check;
  __atomic_store_n(record, type_byte, __ATOMIC_RELEASE);
  return at;
}

// It throws what MappedFile throws.
class RecordWriter {
 public:
  void create(const ReportFile& place) {
    file_.create(place);
    add_header();
  }
  // Makes a file that takes the place of `old` once `fill` has returned.
  void replace(RecordWriter& old, FunctionRef<void()> fill) {
    file_.replace(old.file_, [&] {
      add_header();
      fill();
    });
  }
  void set_most_bytes(size_t bytes) { file_.most_bytes = bytes; }
  size_t size() const { return file_.size(); }

  // Always leaves room for the record that `close` adds.
  void add(RecordType type, std::string_view body) {
    store(file_.room_for(1 + longest_number + body.size() + check_bytes + empty_record), type,
          body);
    if (file_.was_cut()) [[unlikely]] {
      throw WriteError(cut_short);
    }
  }

  // False if the file has been cut short.
  bool close(RecordType last) {
    if (file_.has_room_for(empty_record)) store(file_.room_for(empty_record), last, "");
    return file_.close();
  }

  const std::string& path() const { return file_.path(); }

 private:
  static constexpr size_t empty_record = 2 + check_bytes;

  void add_header() {
    char* at = file_.room_for(magic.size() + 1 + empty_record);
    at[magic.copy(at, magic.size())] = format_version;
    file_.advance(magic.size() + 1);
  }

  void store(char* record, RecordType type, std::string_view body) {
    file_.advance(put_record(record, type, body, check_) - record);
  }

  MappedFile file_;
  RunningCheck check_;
};

}  // namespace vramshim::trace
