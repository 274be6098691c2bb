#include "cli/report/range.h"

#include <fmt/core.h>

#include <array>
#include <ctime>

#include "cli/command.h"

namespace vramshim::report {
namespace {

std::tm local_time(Nanoseconds wall_time) {
  const time_t seconds = wall_time / second;
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return parts;
}

std::optional<Nanoseconds> parse_clock_time(std::string_view text) {
  const std::vector<std::string> parts = split(text, ":");
  if (parts.size() < 2 || parts.size() > 3) return std::nullopt;
  Nanoseconds seconds = 0;
  for (size_t index = 0; index < 3; ++index) {
    const auto number = index < parts.size() ? parse_count(parts[index]) : 0;
    if (!number || *number >= (index == 0 ? 24 : 60)) return std::nullopt;
    seconds = seconds * 60 + *number;
  }
  return seconds * second;
}

// As a report prints it, with several units.
std::optional<Nanoseconds> parse_elapsed(std::string_view text) {
  constexpr std::string_view digits = "0123456789.";
  Nanoseconds sum = 0;
  do {
    const size_t end =
        std::min(text.find_first_of(digits, text.find_first_not_of(digits)), text.size());
    const auto part = parse_duration(text.substr(0, end));
    if (!part || *part > INT64_MAX / 2 - sum) return std::nullopt;
    sum += *part;
    text.remove_prefix(end);
  } while (!text.empty());
  return sum;
}

}  // namespace

TimeBound::TimeBound(std::string_view flag, const std::string& given)
    : phrase_(fmt::format("{} '{:.200}'", flag, given)),
      is_clock_time_(given.find(':') != std::string::npos) {
  const auto time = (is_clock_time_ ? parse_clock_time : parse_elapsed)(unwrapped(given));
  if (!time) {
    throw CommandError(fmt::format(
        "{} is not valid: give a time since the start (500ms, 10s, 2min, 1h30min) or by the clock "
        "(14:05, 14:05:30)",
        phrase_));
  }
  time_ = *time;
}

// The time that is nearest to the start, unless that is more than an hour before it.
Nanoseconds TimeBound::after(Nanoseconds start) const {
  if (!is_clock_time_) return time_;
  constexpr Nanoseconds hour = 3600 * second;
  std::tm day = local_time(start - hour);
  for (;; ++day.tm_mday) {
    std::tm wanted = day;
    wanted.tm_hour = static_cast<int>(time_ / hour);
    wanted.tm_min = static_cast<int>(time_ / second / 60 % 60);
    wanted.tm_sec = static_cast<int>(time_ / second % 60);
    wanted.tm_isdst = -1;
    const Nanoseconds elapsed = std::mktime(&wanted) * second - start;
    if (elapsed >= -hour) return std::max<Nanoseconds>(elapsed, 0);
  }
}

std::string date_phrase(Nanoseconds wall_time) {
  const std::tm parts = local_time(wall_time);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &parts)};
}

std::string time_phrase(Nanoseconds start, Nanoseconds elapsed) {
  const std::string date = date_phrase(start + elapsed);
  const size_t clock = date.find(' ') + 1;
  const bool is_same_day = date_phrase(start).starts_with(date.substr(0, clock));
  return fmt::format("{} ({})", format_duration(elapsed), date.substr(is_same_day ? clock : 0));
}

}  // namespace vramshim::report
