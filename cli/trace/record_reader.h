// Splits a trace into records, and checks each before anyone sees it.
#pragma once

#include "cli/trace/fields.h"
#include "cli/trace/input_file.h"

namespace vramshim::trace {

struct Record {
  RecordType type = RecordType::unwritten;  // stands for the end
  std::string_view body;                    // valid until the next record is read
};

class RecordReader {
 public:
  // Refuses all but traces of a version that we know.
  explicit RecordReader(InputFile& file);

  // May throw Damage.
  Record next();

  uint8_t format() const { return format_; }
  const RunningCheck& check() const { return check_; }
  uint64_t record_start() const { return record_start_; }
  bool is_cut_off() const { return is_cut_off_; }

 private:
  Record cut_off();
  Record end_of_what_was_written(size_t half_written);
  Record damaged_unless_in_use(std::string_view seen, const char* fault) const;

  InputFile& file_;
  uint8_t format_ = 0;
  RunningCheck check_;
  uint64_t record_start_ = 0;
  bool is_cut_off_ = false;
};

}  // namespace vramshim::trace
