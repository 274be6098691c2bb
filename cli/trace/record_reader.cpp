#include "cli/trace/record_reader.h"

#include <algorithm>

namespace vramshim::trace {

constexpr std::pair<std::string_view, const char*> compressions[] = {{"\x1f\x8b", "gzip"},
                                                                     {"\x28\xb5\x2f\xfd", "zstd"},
                                                                     {"\xfd"
                                                                      "7zXZ",
                                                                      "xz"},
                                                                     {"BZh", "bzip2"}};

RecordReader::RecordReader(InputFile& file) : file_(file) {
  const std::string_view head = file.peek(magic.size() + 1);
  if (head.empty()) file.fail("is empty, so it is not a trace");
  for (const auto& [start, tool] : compressions) {
    if (head.starts_with(start)) {
      file.fail(std::string("is compressed: read it with `") + tool +
                " -dc FILE | vramshim report -`");
    }
  }
  if (!magic.starts_with(head.substr(0, magic.size()))) file.fail("is not a vramshim trace");
  if (head.size() <= magic.size()) file.fail("is cut off before its first record");
  const uint8_t version = format_ = head[magic.size()];
  if (version == 0) file.fail("is corrupt: there is no trace format 0");
  if (version > format_version) {
    file.fail("is in trace format " + std::to_string(version) + ", and this vramshim reads up to " +
              std::to_string(format_version) + ": use a newer vramshim");
  }
  file.skip(magic.size() + 1);
}

Record RecordReader::next() {
  record_start_ = file_.offset();
  std::string_view bytes = file_.peek(1 + longest_number);
  if (bytes.empty()) return {};
  if (bytes.size() < 2 + check_bytes) {
    return bytes.find_first_not_of('\0') == std::string_view::npos ? Record() : cut_off();
  }

  Fields head(bytes.substr(1));
  const size_t length = head.number_below(longest_body + 1, "a record is too long");
  const size_t body_start = bytes.size() - head.left();
  const size_t body_end = body_start + length;
  const size_t size = body_end + check_bytes;

  bytes = file_.peek(size);
  if (bytes.size() < size) return cut_off();
  const auto type = static_cast<RecordType>(bytes[0]);
  if (type == RecordType::unwritten) return end_of_what_was_written(size);

  check_.add(bytes.substr(0, body_end));
  const auto low = static_cast<uint8_t>(bytes[body_end]);
  const auto high = static_cast<uint8_t>(bytes[body_end + 1]);
  if (check_.value() != (low | high << 8)) {
    return damaged_unless_in_use(bytes.substr(0, size), "a checksum does not match");
  }
  file_.skip(size);
  return {type, {bytes.data() + body_start, length}};
}

Record RecordReader::cut_off() {
  is_cut_off_ = true;
  return {};
}

// A process that was killed leaves at most half a record, and then the zeros of its unused room.
Record RecordReader::end_of_what_was_written(size_t half_written) {
  const std::string seen(file_.peek(half_written).substr(0, half_written));
  file_.skip(seen.size());
  for (auto rest = file_.peek(1); !rest.empty(); rest = file_.peek(1)) {
    if (rest.find_first_not_of('\0') != std::string_view::npos) {
      return damaged_unless_in_use(seen, "a part of it is blank");
    }
    file_.skip(rest.size());
  }
  return {};
}

// A process that still runs may have been writing the record while we read it.
Record RecordReader::damaged_unless_in_use(std::string_view seen, const char* fault) const {
  if (!file_.has_changed(record_start_, seen)) Fields::fail(fault);
  return {};
}

}  // namespace vramshim::trace
