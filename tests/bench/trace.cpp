// Replays a file whose lines are `a ID BYTES STREAM`, `f ID STREAM` or a `#` comment.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>

#include "device.h"
#include "workload.h"

namespace {

class Trace : public Workload {
 public:
  explicit Trace(const std::string& path) {
    std::FILE* file = std::fopen(path.c_str(), "r");
    if (file == nullptr) fail("cannot read " + path);
    char* line = nullptr;
    size_t capacity = 0;
    for (size_t number = 1; getline(&line, &capacity, file) > 0; ++number) {
      if (!read(line)) fail(path + ": bad line " + std::to_string(number));
    }
    std::free(line);
    std::fclose(file);
    if (steps_.empty()) fail(path + " has no allocations");
    // What the trace leaves live is freed, so that it can be replayed.
    for (const auto& [id, allocation] : live_) {
      steps_.push_back({0, allocation.stream, allocation.block});
    }
  }

  size_t round() override {
    for (const Step& step : steps_) {
      if (step.bytes != 0) {
        blocks_[step.block].allocate(step.bytes, step.stream);
      } else {
        blocks_[step.block].free(step.stream);
      }
    }
    return steps_.size();
  }

 private:
  struct Step {
    size_t bytes;  // 0 for a free
    CUstream stream;
    size_t block;
  };

  bool read(const char* line) {
    size_t id = 0, bytes = 0, stream = 0;
    if (std::sscanf(line, "a %zu %zu %zu", &id, &bytes, &stream) == 3) {
      const Step step{bytes, stream_numbered(stream), unused_block()};
      steps_.push_back(step);
      return bytes != 0 && live_.emplace(id, step).second;
    }
    if (std::sscanf(line, "f %zu %zu", &id, &stream) == 2) {
      const auto freed = live_.extract(id);
      if (!freed) return false;
      steps_.push_back({0, stream_numbered(stream), freed.mapped().block});
      unused_.push_back(freed.mapped().block);
      return true;
    }
    return line[0] == '#' || line[0] == '\n';
  }

  // Places are reused, to keep the loop's own data small.
  size_t unused_block() {
    if (unused_.empty()) {
      blocks_.emplace_back();
      return blocks_.size() - 1;
    }
    const size_t block = unused_.back();
    unused_.pop_back();
    return block;
  }

  CUstream stream_numbered(size_t number) {
    CUstream& stream = streams_[number];
    if (stream == nullptr) stream = new_stream();
    return stream;
  }

  std::vector<Step> steps_;
  std::vector<Block> blocks_;
  // Used only while reading.
  std::map<size_t, Step> live_;
  std::map<size_t, CUstream> streams_;
  std::vector<size_t> unused_;
};

}  // namespace

std::unique_ptr<Workload> make_trace(const std::string& path) {
  return std::make_unique<Trace>(path);
}
