#include "cli/report/pprof.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "cli/command.h"
#include "cli/report/names.h"
#include "tracker/summary.h"

namespace vramshim::report {
namespace {

// The field numbers of profile.proto.
enum ProfileField {
  sample_type_field = 1,
  sample_field = 2,
  mapping_field = 3,
  location_field = 4,
  function_field = 5,
  string_table_field = 6,
  time_field = 9,
  comment_field = 13,
  default_sample_type_field = 14,
};

struct SampleType {
  std::string_view name;
  Held Profile::Figures::* figure;
  bool is_count = false;
};

constexpr std::array<SampleType, 5> sample_types{{
    {"peak", &Profile::Figures::at_peak},
    {"failure", &Profile::Figures::at_failure},
    {"leaked", &Profile::Figures::leaked},
    {"allocations", &Profile::Figures::allocated, true},
    {"allocated", &Profile::Figures::allocated},
}};

std::string gzipped(std::string_view plain) {
  constexpr int gzip_window = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window, MAX_MEM_LEVEL,
               Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) throw CommandError("cannot compress the profile", 1);
  return packed;
}

class PprofWriter {
 public:
  explicit PprofWriter(const Profile& profile) : profile_(profile) { text(""); }

  std::string render() {
    // pprof adds up whatever shares a type, so pinned memory has types of its own.
    for (const std::string prefix : {"", "pinned_"}) {
      for (const SampleType& type : sample_types) {
        add(root_, sample_type_field,
            {text(prefix + std::string(type.name)), text(type.is_count ? "count" : "bytes")});
      }
    }
    for (const Profile::Memory& memory : profile_.memories) {
      for (const Profile::SiteUse& use : memory.sites) add_sample(memory, use);
    }
    for (size_t index = 0; index < profile_.locations.size(); ++index) add_location(index);
    for (const std::string& note : profile_.notes) root_.add_uint64(comment_field, text(note));
    root_.add_int64(time_field, profile_.processes.front().start);
    root_.add_uint64(default_sample_type_field, text("peak"));
    for (const std::string* entry : strings_) root_.add_string(string_table_field, *entry);
    return gzipped(bytes_);
  }

 private:
  using Writer = protozero::pbf_writer;

  // A message whose fields are all numbers, counted from 1.
  static void add(Writer& parent, int field, std::initializer_list<uint64_t> values) {
    Writer message(parent, field);
    int number = 0;
    for (const uint64_t value : values) message.add_uint64(++number, value);
  }

  // pprof prints these to a terminal as they are.
  uint64_t text(const std::string& value) {
    const auto [entry, is_new] = string_numbers_.try_emplace(printable(value), strings_.size());
    if (is_new) strings_.push_back(&entry->first);
    return entry->second;
  }

  void add_sample(const Profile::Memory& memory, const Profile::SiteUse& use) {
    enum { locations = 1, values = 2, label = 3 };
    Writer sample(root_, sample_field);
    for (const uint32_t frame : profile_.sites[use.site].frames) {
      sample.add_uint64(locations, frame + 1);
    }
    for (const bool is_pinned : {false, true}) {
      for (const SampleType& type : sample_types) {
        const Held held = is_pinned == memory.device.is_host() ? use.*type.figure : Held();
        sample.add_uint64(values, type.is_count ? held.count : held.bytes);
      }
    }
    add(sample, label, {text("process"), text(profile_.processes[memory.process].label)});
    add(sample, label, {text("device"), text(device_label(memory.device))});
  }

  uint64_t mapping_of(const std::string& library) {
    const auto [entry, is_new] = mappings_.try_emplace(library, mappings_.size() + 1);
    // The last four say that it has its names and lines, so pprof looks for no binary.
    if (is_new) add(root_, mapping_field, {entry->second, 0, 0, 0, text(library), 0, 1, 1, 1, 1});
    return entry->second;
  }

  void add_location(size_t index) {
    enum { id = 1, mapping = 2, line = 4 };
    const Profile::Location& location = profile_.locations[index];
    // pprof itself shortens a name that equals the system name, and Python's <module> to nothing.
    const uint64_t name =
        text(location.is_python ? location.function : short_name(location.function));
    const uint64_t system_name = text(location.function) == name ? 0 : text(location.function);
    add(root_, function_field, {index + 1, name, system_name, text(location.file)});
    const uint64_t library = mapping_of(location.library);
    Writer message(root_, location_field);
    message.add_uint64(id, index + 1);
    message.add_uint64(mapping, library);
    add(message, line, {index + 1, static_cast<uint64_t>(location.line)});
  }

  const Profile& profile_;
  std::string bytes_;
  Writer root_{bytes_};
  std::map<std::string, uint64_t> string_numbers_;
  std::vector<const std::string*> strings_;
  std::map<std::string, uint64_t> mappings_;
};

}  // namespace

std::string render_pprof(const Profile& profile) { return PprofWriter(profile).render(); }

}  // namespace vramshim::report
