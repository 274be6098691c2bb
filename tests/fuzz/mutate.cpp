// Stands in for libFuzzer where there is none: the same random changes to one file on every run.
//
//     fuzz-NAME FILE ROUNDS
#include <random>
#include <string>

#include "tests/fuzz/fuzz.h"

namespace {

void change(std::string& bytes, std::minstd_rand& random) {
  const auto below = [&](size_t limit) { return random() % limit; };
  const size_t at = below(bytes.size());
  switch (below(8)) {
    case 0:
      bytes.erase(at, 1 + below(8));
      break;
    case 1:
      bytes.insert(at, bytes.substr(below(bytes.size()), 1 + below(32)));
      break;
    case 2:
      bytes.insert(at, 1 + below(20), "\0\xff\x80 9.%-"[below(8)]);
      break;
    case 3:
      bytes[at] = bytes[below(bytes.size())];
      break;
    case 4:
      bytes.resize(at + 1);
      break;
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  MUST(argc == 3);
  std::string seed(1 << 16, '\0');
  std::FILE* file = std::fopen(argv[1], "rb");
  MUST(file != nullptr);
  seed.resize(std::fread(seed.data(), 1, seed.size(), file));
  std::fclose(file);

  std::minstd_rand random;
  for (int round = std::atoi(argv[2]); round > 0; --round) {
    std::string bytes = seed;
    for (size_t n = 1 + random() % 4; n > 0 && !bytes.empty(); --n) change(bytes, random);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }
}
