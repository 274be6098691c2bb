// A comparison as a page with no script: a pair of bars for each site.
#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "cli/report/diff/comparison.h"

namespace vramshim::report {
namespace {

constexpr size_t most_rows = 500;

constexpr std::string_view page_start = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>vramshim diff</title>
<style>
:root { color-scheme: light dark; }
body { max-width: 1200px; margin: 0 auto; padding: 16px 20px; font: 14px/1.4 system-ui, sans-serif; }
p { margin: 2px 0; overflow-wrap: anywhere; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 6px 8px; text-align: left; vertical-align: top; white-space: nowrap; }
td { border-top: 1px solid #8884; }
.site { font-family: ui-monospace, monospace; white-space: normal; overflow-wrap: anywhere; }
.site div + div { padding-left: 16px; opacity: 0.7; }
.bars { width: 30%; }
.bars div { height: 9px; margin: 1px 0; background: #98a2b3; }
.more .change { color: #d8382e; } .more .new { background: #d8382e; }
.less .change { color: #1f9254; } .less .new { background: #1f9254; }
</style>
<h1>vramshim diff</h1>
)";

std::string escaped(std::string_view text) {
  std::string html = "<bdi>";
  for (const char letter : printable(shortened(text, 300, 100))) {
    html += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return html + "</bdi>";
}

std::string row_html(const SitePair& pair, const std::vector<std::string>& frames,
                     uint64_t longest) {
  const auto bar = [&](std::string_view name, const Held& held) {
    return fmt::format(R"(<div class="{}" style="width:{:.2f}%"></div>)", name,
                       100 * static_cast<double>(held.bytes) / static_cast<double>(longest));
  };
  std::string site;
  for (const std::string& frame : std::span(frames).first(std::min<size_t>(frames.size(), 16))) {
    site += fmt::format("<div>{}{}</div>", site.empty() ? "" : "from ", escaped(frame));
  }
  return fmt::format(
      R"(<tr class="{}"><td class="change">{}<td>{}<td>{}<td class="bars">{}{}<td class="site">{})"
      "\n",
      pair.change() > 0 ? "more" : "less", change_phrase(pair.change()),
      format_size(pair.old_held.bytes), format_size(pair.new_held.bytes), bar("old", pair.old_held),
      bar("new", pair.new_held), site);
}

}  // namespace

std::string comparison_page(const Comparison& comparison, const Style& style) {
  std::string page(page_start);
  for (const std::string& line : comparison.heading) page += "<p>" + escaped(line) + "\n";
  for (const Comparison::Part& part : comparison.parts) {
    page += "<h2>" + escaped(part.headline()) + "</h2>\n";
    if (part.pairs.empty()) continue;
    const auto shown = std::span(part.pairs).first(std::min(part.pairs.size(), most_rows));
    uint64_t longest = 1;
    for (const SitePair& pair : shown)
      longest = std::max({longest, pair.old_held.bytes, pair.new_held.bytes});
    const auto frames = frames_of_pairs(comparison, shown, style);
    page += "<table><tr><th>Change<th>Old<th>New<th>Old above new<th>Site\n";
    for (size_t index = 0; index < shown.size(); ++index)
      page += row_html(shown[index], frames[index], longest);
    page += "</table>\n";
    if (shown.size() < part.pairs.size()) {
      page += fmt::format("<p>{} changed less.\n",
                          counted(part.pairs.size() - shown.size(), "more site"));
    }
  }
  return page;
}

}  // namespace vramshim::report
