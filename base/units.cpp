#include "base/units.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <utility>

#include "base/text.h"

namespace vramshim {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = unwrapped(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  // By hand: strtod follows the program's locale, and from_chars would load libm into every
  // process.
  Quantity quantity;
  double scale = 0;  // until the point
  for (const char digit : digits) {
    if (digit == '.' && std::exchange(scale, 1) != 0) return std::nullopt;
    if (digit == '.') continue;
    quantity.number = quantity.number * 10 + (digit - '0');
    scale *= 10;
  }
  if (digits.empty() || digits == "." || digits.size() > 40) return std::nullopt;
  if (scale != 0) quantity.number /= scale;
  quantity.unit = lowercase(unwrapped(text.substr(digits.size())));
  return quantity;
}

// Fails on overflow, and on a fraction that would vanish: 0 has a meaning of its own.
std::optional<int64_t> whole_number(double value) {
  if (value >= 0x1p62 || (value > 0 && value < 1)) return std::nullopt;
  return static_cast<int64_t>(value);
}

}  // namespace

std::optional<int> parse_count(std::string_view text) {
  text = unwrapped(text);
  const char* first = text.data();
  const char* last = first + text.size();
  int count = 0;
  const auto [end, error] = std::from_chars(first, last, count);
  return error == std::errc() && end == last && count >= 0 ? std::optional(count) : std::nullopt;
}

// As MiB it would be 95 TiB or more. Kubernetes comes to that from 98 KiB on.
std::optional<size_t> parse_millibytes(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity || quantity->unit != "m" || quantity->number < 1e8) return std::nullopt;
  return whole_number(quantity->number / 1000);
}

std::optional<size_t> parse_size(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity || parse_millibytes(text)) return std::nullopt;
  std::string_view unit = quantity->unit;
  if (unit.ends_with('b')) unit.remove_suffix(1);
  if (unit.empty()) {
    const auto bytes = whole_number(quantity->number);
    return bytes && static_cast<double>(*bytes) == quantity->number ? bytes : std::nullopt;
  }
  if (unit.ends_with('i')) unit.remove_suffix(1);
  const size_t prefix = std::string_view("kmgt").find(unit);
  if (unit.size() != 1 || prefix == std::string_view::npos) return std::nullopt;
  return whole_number(quantity->number * static_cast<double>(KiB << (10 * prefix)));
}

std::optional<Amount> parse_amount(std::string_view text) {
  if (const auto bytes = parse_size(text)) return Amount{.bytes = *bytes};
  const auto quantity = parse_quantity(text);
  if (!quantity || quantity->unit != "%" || quantity->number > 100) return std::nullopt;
  return Amount{.percent = quantity->number};
}

std::optional<Nanoseconds> parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, Nanoseconds>, 7> units{{{"us", microsecond},
                                                                           {"ms", millisecond},
                                                                           {"s", second},
                                                                           {"sec", second},
                                                                           {"m", 60 * second},
                                                                           {"min", 60 * second},
                                                                           {"h", 3600 * second}}};
  const auto quantity = parse_quantity(text);
  if (!quantity) return std::nullopt;
  if (quantity->number == 0 && quantity->unit.empty()) return 0;
  for (const auto& [name, length] : units) {
    if (quantity->unit == name) return whole_number(quantity->number * static_cast<double>(length));
  }
  return std::nullopt;
}

std::string format_size(size_t bytes) {
  if (bytes < KiB) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return fmt::format("{:.4g} {}", value, units[unit]);
}

std::string exact_text(const Amount& amount) {
  return amount.is_share() ? fmt::format("{:.10f}%", amount.percent)
                           : fmt::format("{}B", std::max<size_t>(amount.bytes, 1));
}

std::string format_duration(Nanoseconds duration) {
  const auto length = static_cast<double>(duration);
  const Nanoseconds seconds = duration / second;
  if (seconds >= 3600) return fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
  if (seconds >= 120) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  if (duration >= second) return fmt::format("{:.1f} s", length / second);
  if (duration >= millisecond) return fmt::format("{:.1f} ms", length / millisecond);
  return fmt::format("{} us", duration / microsecond);
}

}  // namespace vramshim
