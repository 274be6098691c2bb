#include "base/knobs.h"

#include <csignal>
#include <random>

#include "base/text.h"
#include "tests/unit/catch.h"
#include "tracker/group/layout.h"

using namespace vramshim;

namespace {

KnobReading read_one(const std::string& entry) {
  return read_knobs(std::array<const char*, 2>{entry.c_str(), nullptr}.data());
}

}  // namespace

TEST_CASE("sizes are read as people type them") {
  for (const char* text :
       {"8G", "8g", "8GB", "8gb", "8Gi", "8GiB", "8 GiB", "8192M", " '8G' ", "\"8 G\"\r\n",
        "8\u00a0GiB", "\u201c8G\u201d", "8.0G", "8.G", "8589934592", "8589934592B"}) {
    CAPTURE(text);
    CHECK(parse_size(text) == 8 * GiB);
  }
  CHECK(parse_size("0.5g") == 512 * MiB);
  CHECK(parse_size(".5g") == 512 * MiB);
  CHECK(parse_size("1T") == 1024 * GiB);
}

TEST_CASE("what is not plainly a size is not guessed at") {
  for (const char* text : {"", "G", "-1G", "1,5G", "1.2.3G", "1e9", "0x10", "8GG", "8 gigs", "8ib",
                           "0.5", "0.0000000001K", "99999999999T", "nan", "inf", "8G 4G"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_size(text));
  }
}

TEST_CASE("a duration needs its unit") {
  CHECK(parse_duration("500ms") == 500 * millisecond);
  CHECK(parse_duration("1.5 S") == 1500 * millisecond);
  CHECK(parse_duration("0") == 0);
  CHECK_FALSE(parse_duration("10"));
}

TEST_CASE("sizes are printed with four digits") {
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(1001 * MiB) == "1001 MiB");
  CHECK(format_size(1536 * MiB) == "1.5 GiB");
  CHECK(format_size(SIZE_MAX) == "16 EiB");
}

TEST_CASE("a list caps the devices that it names") {
  const Cap cap = read_one("VRAMSHIM_LIMIT=0=8G, 2 = 50%, 3=0,").knobs.limit;
  CHECK(cap.bytes(0, 80 * GiB) == 8 * GiB);
  CHECK(cap.bytes(1, 80 * GiB) == unlimited);
  CHECK(cap.bytes(2, 80 * GiB) == 40 * GiB);
  CHECK(cap.bytes(3, 80 * GiB) == unlimited);
}

TEST_CASE("a mistyped cap refuses everything on every device") {
  for (const std::string value :
       {"8", "8Q", "101%", "0=8G,0=4G", "0=8G;1=4G", "a=8G", "0=8G,4G", "0="}) {
    CAPTURE(value);
    const KnobReading reading = read_one("VRAMSHIM_LIMIT=" + value);
    CHECK(reading.bad_values.size() == 1);
    CHECK(reading.knobs.limit.bytes(5, GiB) == 0);
  }
}

TEST_CASE("no random text is both reported and obeyed") {
  std::mt19937 random(1);
  constexpr std::string_view letters = "0189.,=%GMkib '-\x1b\xff";
  for (int round = 0; round < 20000; ++round) {
    std::string value;
    for (size_t left = random() % 8; left > 0; --left) value += letters[random() % letters.size()];
    const KnobReading reading = read_one("VRAMSHIM_LIMIT=" + value);
    if (reading.knobs.limit.malformed != !reading.bad_values.empty()) FAIL(printable(value));
  }
  CHECK(read_one("VRAMSHIM_LIMIT=").bad_values.empty());
}

TEST_CASE("a misspelt name is met with the nearest one") {
  for (const char* entry : {"VRAMSHIM_LIMT=1G", "vramshim_limit=1G"}) {
    const KnobReading reading = read_one(entry);
    REQUIRE(reading.warnings.size() == 1);
    CHECK(reading.warnings.front().ends_with("VRAMSHIM_LIMIT?"));
  }
}

TEST_CASE("control characters are shown, and other text is kept") {
  CHECK(printable("a\x1b[2J\n\xc2\x9b\xc3\xa9") == "a\\x1b[2J\\x0a\\x9b\xc3\xa9");
}

TEST_CASE("a signal is named in any of its usual ways, and never one that must end the program") {
  for (const char* text : {"USR1", "SIGUSR1", "usr1", "sigusr1", "10"}) {
    CHECK(read_one(std::string("VRAMSHIM_SIGNAL=") + text).knobs.summary_signal == SIGUSR1);
  }
  CHECK(read_one("VRAMSHIM_SIGNAL=SIGRTMIN+2").knobs.summary_signal == SIGRTMIN + 2);
  for (const char* text : {"KILL", "9", "SEGV", "11", "32", "RTMIN+99", "RTMIN+2147483647", "-1"}) {
    CAPTURE(text);
    CHECK(read_one(std::string("VRAMSHIM_SIGNAL=") + text).bad_values.size() == 1);
  }
}

TEST_CASE("stacks are a switch or a depth") {
  CHECK(read_one("VRAMSHIM_STACKS=1").knobs.stack_depth == usual_stack_depth);
  CHECK(read_one("VRAMSHIM_STACKS='20'").knobs.stack_depth == 20);
  CHECK(read_one("VRAMSHIM_STACKS=off").knobs.stack_depth == 0);
  CHECK(read_one("VRAMSHIM_STACKS=257").bad_values.size() == 1);
  CHECK(read_one("VRAMSHIM_STACKS=deep").bad_values.size() == 1);
}

TEST_CASE("a cap survives the group file exactly, and no flipped bit passes for one") {
  CHECK(CapWord::decode(CapWord::encode(Amount{.bytes = 8 * GiB + 1}), 0) == 8 * GiB + 1);
  CHECK(CapWord::decode(CapWord::encode(Amount{.percent = 12.5}), 80 * GiB) == 10 * GiB);
  CHECK(CapWord::decode(CapWord::encode(std::nullopt), GiB) == unlimited);
  for (int bit = 0; bit < 64; ++bit) {
    CHECK_FALSE(CapWord::decode(CapWord::encode(Amount{.bytes = GiB}) ^ uint64_t{1} << bit, 0));
  }
}

TEST_CASE("only whole, harmless characters reach a terminal") {
  CHECK(printable("caf\u00e9 \U0001F600") == "caf\u00e9 \U0001F600");
  CHECK(printable("\x1b\xc2\x9b\x9b") == R"(\x1b\x9b\x9b)");
  CHECK(printable("\xc0\x9b \xed\xa0\x80 \xe2\x82") == R"(\xc0\x9b \xed\xa0\x80 \xe2\x82)");
}
