#include <unistd.h>

#include "base/policy/knob_rules.h"
#include "tests/unit/catch.h"

using namespace vramshim;

namespace {

const std::string machine_example = R"(# Café's machine
[default]
limit = "8GiB"       # for all of one user's processes together
decay = "60s"

[unix-groups.students]
limit = "25%"

[unix-groups.staff]
limit = "30GiB"
decay = "10s"

[users.builder]
limit = "24GiB"
)";
constexpr size_t policy_device = 80 * GiB;

// For someone who is each of `names`: a user, and the user's Unix groups.
UserPolicy policy_from(const std::vector<std::string>& texts,
                       const std::vector<std::string>& names = {}) {
  std::vector<PolicyFile> files;
  files.reserve(texts.size());
  for (const std::string& text : texts) files.push_back(parse_policy("p.toml", text));
  return policy_of_sections(files, [&](const PolicySection& section) {
    return std::ranges::count(names, section.name) > 0;
  });
}

size_t cap_from(const std::vector<std::string>& texts, const std::vector<std::string>& names = {}) {
  return policy_from(texts, names).cap(policy_device);
}

std::string with_each(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string as_utf16(const std::string& latin1, bool is_big_endian) {
  std::string bytes = is_big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : latin1) {
    bytes += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  }
  return bytes;
}

}  // namespace

TEST_CASE("a user's entry outranks a Unix group's, which outranks the default") {
  CHECK(cap_from({machine_example}) == 8 * GiB);
  CHECK(cap_from({machine_example}, {"students"}) == 20 * GiB);
  CHECK(cap_from({machine_example}, {"students", "builder"}) == 24 * GiB);
  CHECK(cap_from({machine_example + "[users.root]\nlimit = 'none'"}, {"root"}) == unlimited);
  // Knob by knob.
  CHECK(policy_from({machine_example}, {"builder"}).defaults.at("DECAY").value == "60s");
  CHECK(policy_from({machine_example}, {"builder", "staff"}).defaults.at("DECAY").value == "10s");
}

TEST_CASE("of several Unix groups' caps the lowest binds, on each device") {
  const UserPolicy policy = policy_from({machine_example}, {"students", "staff"});
  CHECK(policy.cap(80 * GiB) == 20 * GiB);
  CHECK(policy.cap(160 * GiB) == 30 * GiB);
}

TEST_CASE("a further file lowers a cap and never raises it, and its defaults come first") {
  CHECK(cap_from({machine_example, "default.limit = '1GiB'"}, {"builder"}) == GiB);
  CHECK(cap_from({machine_example, "users.ada.limit = '70GiB'"}, {"ada"}) == 8 * GiB);
  CHECK(cap_from({machine_example, "users.ada.limit = 'none'"}, {"ada"}) == 8 * GiB);
  CHECK(policy_from({machine_example, "default.decay = '1s'"}).defaults.at("DECAY").value == "1s");
}

TEST_CASE("a user is known by name or number, and a Unix group by number") {
  const uid_t stranger = 987654;
  const auto cap = [](const std::string& text, uid_t user) {
    return policy_for_user(std::array{parse_policy("p", text)}, user).cap(policy_device);
  };
  CHECK(cap("users.root.limit = '1G'", 0) == GiB);
  CHECK(cap("users.987654.limit = '1G'", stranger) == GiB);
  CHECK(cap("users.root.limit = '1G'", stranger) == unlimited);
  CHECK(cap("unix-groups.root.limit = '1G'", 0) == GiB);
  CHECK(cap("unix-groups.root.limit = '1G'", stranger) == unlimited);
  CHECK(cap("unix-groups." + std::to_string(getegid()) + ".limit = '1G'", geteuid()) == GiB);
}

TEST_CASE("a policy reads the same however it was saved or spelt") {
  const std::string windows = with_each(machine_example, "\n", "\r\n");
  const std::string latin1 = with_each(windows, "é's machine\r", "\xe9");
  for (const std::string& text :
       {windows, "\xef\xbb\xbf" + windows, latin1, as_utf16(latin1, false), as_utf16(latin1, true),
        machine_example.substr(0, machine_example.size() - 1),
        with_each(machine_example, "\n", " \t\n\t"), with_each(machine_example, " = ", "="),
        with_each(machine_example, "\"", "'"), with_each(machine_example, "GiB", "\u00a0gb "),
        with_each(machine_example, "limit", "VRAMSHIM_LIMIT"),
        with_each(machine_example, "unix-groups", "Unix_Groups"),
        with_each(machine_example, "\"8GiB\"", "8_589_934_592"),
        with_each(machine_example, "users.builder", " users . \"builder\" ")}) {
    CAPTURE(text);
    CHECK(policy_from({text}).mistakes == std::vector<std::string>{});
    CHECK(cap_from({text}) == 8 * GiB);
    CHECK(cap_from({text}, {"students"}) == 20 * GiB);
    CHECK(cap_from({text}, {"builder"}) == 24 * GiB);
  }
  CHECK(cap_from({"[users.ada.lovelace]\nlimit = '1G'"}, {"ada.lovelace"}) == GiB);
  CHECK(cap_from({"[users.ada.lovelace]\nlimit = '1G'"}, {"ada"}) == unlimited);
  CHECK(cap_from({"[users]\nada = {limit = '1G'}"}, {"ada"}) == GiB);
  const UserPolicy typed =
      policy_from({"[default]\nstats = false\nstacks = 32\nhost-cache = '1G'"});
  const Knobs knobs = read_knobs_under(typed, {}).knobs;
  CHECK(knobs.stats == StatsTarget::off);
  CHECK(knobs.stack_depth == 32);
  CHECK(knobs.host_cache.bytes == GiB);
}

TEST_CASE("a mistake is named with its line, and leaves no memory") {
  const std::vector<std::pair<std::string, std::string>> slips{
      {"[default]\nlimit = 8GiB", "in straight quotes"},
      {"[default]\nlimit = \u201c8GiB\u201d", "in straight quotes"},
      {"[default]\nlimit: 8GiB", "in straight quotes"},
      {"[default]\nlimit = \"8GiB\n", "this is not TOML"},
      {"[default]\n[default]", "this is not TOML"},
      {"[default]\nlimit = '8 gigs'", "limit = '8 gigs' is not valid"},
      {"[default]\nlimit = 8", "limit = '8' is not valid"},
      {"[default]\nlimit = 0.25", "limit = '0.25' is not valid"},
      {"[default]\nlimit = ''", "limit = '' is not valid"},
      {"[default]\nlimit = false", "limit = 'false' is not valid"},
      {"[default]\nlimit = 0", "\"none\" for no cap"},
      {"[default]\nlimit = '0%'", "limit = '0%' is not valid"},
      {"[default]\nlimit = '0=8G'", "one size or share"},
      {"[default]\nlimit = ['8G']", "takes one value"},
      {"[default]\nlimit = {0 = '8G'}", "takes one value"},
      {"[users.ada]\nlimit = {0 = '8G'}", "takes one value"},
      {"[default]\nlimt = '8G'", "the nearest is limit"},
      {"[users.other]\ndecay = 60", "decay = '60' is not valid"},
      {"default.LIMIT = '1G'\ndefault.limit = '2G'", "set twice"},
      {"\nlimit = '8G'", "must stand under a heading"},
      {"[users]\nada = '8G'", "must stand under a heading"},
      {"\n[[users]]\nlimit = '8G'", "must stand under a heading"},
      {"\n[user.ada]\nlimit = '8G'", "[user] is not a section"},
      {"\n[groups.students]\nlimit = '8G'", "[unix-groups.NAME]"},
      {"\n[default.ada]\nlimit = '8G'", "cannot hold a table"},
  };
  for (const auto& [text, words] : slips) {
    const UserPolicy policy = policy_from({text});
    CAPTURE(text, policy.mistakes);
    REQUIRE(policy.mistakes.size() == 1);
    CHECK(policy.mistakes[0].starts_with("p.toml, line 2: "));
    CHECK(policy.mistakes[0].find(words) != std::string::npos);
    CHECK(policy.cap(policy_device) == 0);
  }
}

TEST_CASE("no slip of one key in the line of a cap lifts it") {
  const std::string text = "[default]\nlimit = \"8GiB\"\n";
  for (size_t at = 0; at < text.size(); ++at) {
    for (int letter = 0; letter < 256; ++letter) {
      for (const size_t replaced : {0, 1}) {
        const std::string slipped = std::string(text).replace(at, replaced, 1, char(letter));
        if (letter == '#' || cap_from({slipped}) != unlimited) continue;
        FAIL(slipped);
      }
    }
    CHECK(cap_from({std::string(text).erase(at, 1)}) != unlimited);
  }
}

TEST_CASE("a job's knob outranks the policy's default, unless it is bad") {
  const UserPolicy policy = policy_from({machine_example});
  CHECK(read_knobs_under(policy, {}).knobs.decay == 60 * second);
  CHECK(read_knobs_under(policy, {"VRAMSHIM_DECAY="}).knobs.decay == 60 * second);
  CHECK(read_knobs_under(policy, {"VRAMSHIM_DECAY=auto"}).knobs.decay == std::nullopt);
  const KnobReading slipped = read_knobs_under(policy, {"VRAMSHIM_DECAY=soon"});
  CHECK(slipped.knobs.decay == 60 * second);
  CHECK(slipped.bad_values.size() == 1);
  // The user's cap is not the job's.
  CHECK_FALSE(read_knobs_under(policy, {}).knobs.limit.is_set());
}

TEST_CASE("no knob loosens the policy's cap") {
  const std::vector job{"VRAMSHIM_DISABLE=1", "VRAMSHIM_MANAGED=ignore", "VRAMSHIM_OVERHEAD=none"};
  const std::string capped = "[default]\nlimit = '8G'\noverhead = '300M'\n";
  const std::string loose = "[default]\ndisable = true\nmanaged = 'ignore'\noverhead = 'none'";
  for (const KnobReading& reading : {read_knobs_under(policy_from({capped}), job),
                                     read_knobs_under(policy_from({capped, loose}), {})}) {
    CHECK_FALSE(reading.knobs.disable);
    CHECK(reading.knobs.pool == PoolMode::off);
    CHECK(reading.knobs.count_managed);
    CHECK(reading.knobs.fixed_overhead == 300 * MiB);
    CHECK(reading.warnings.size() == 3);
  }
  CHECK(read_knobs_under(policy_from({capped}), {"VRAMSHIM_OVERHEAD=1G"}).knobs.fixed_overhead ==
        GiB);
  CHECK_FALSE(
      read_knobs_under(policy_from({capped + "managed = 'ignore'"}), {}).knobs.count_managed);
  const KnobReading uncapped = read_knobs_under(policy_from({"default.overhead = '300M'"}), job);
  CHECK(uncapped.knobs.disable);
  CHECK(uncapped.warnings.empty());
}
