#include "cli/group/pager.h"

#define NCURSES_NOMACROS  // it has one named `erase`, and one named `move`
#include <curses.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <sstream>
#include <vector>

#include "cli/command.h"
#include "cli/group/columns.h"

namespace vramshim {
namespace {

class Pager {
 public:
  void set_text(const std::string& text) {
    lines_.clear();
    widest_ = 0;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) {
      widest_ = std::max(widest_, static_cast<int>(columns_of(line)));
      lines_.push_back(line);
    }
  }

  void scroll_for(int key) {
    if (key == KEY_DOWN || key == 'j') ++top_;
    if (key == KEY_UP || key == 'k') --top_;
    if (key == KEY_NPAGE || key == ' ') top_ += rows();
    if (key == KEY_PPAGE || key == 'b') top_ -= rows();
    if (key == KEY_HOME || key == 'g') top_ = left_ = 0;
    if (key == KEY_END || key == 'G') top_ = count();
    if (key == KEY_RIGHT || key == 'l') left_ += COLS / 2;
    if (key == KEY_LEFT || key == 'h') left_ -= COLS / 2;
  }

  void draw() {
    top_ = std::clamp(top_, 0, std::max(count() - rows(), 0));
    left_ = std::clamp(left_, 0, std::max(widest_ - COLS, 0));
    const int end = std::min(count(), top_ + rows());
    werase(stdscr);
    for (int line = top_; line < end; ++line) {
      put(line - top_, column_range(lines_[line], left_, widest_));
    }
    wattron(stdscr, A_REVERSE);
    put(LINES - 1, fmt::format("Lines {}-{} of {}. Arrows, PgUp and PgDn scroll; q quits.",
                               top_ + 1, end, count()));
    wattroff(stdscr, A_REVERSE);
    wrefresh(stdscr);
  }

 private:
  static int rows() { return std::max(LINES - 1, 1); }
  static void put(int row, const std::string& text) {
    mvwaddstr(stdscr, row, 0, cut_to(text, COLS).c_str());
  }
  int count() const { return static_cast<int>(lines_.size()); }

  std::vector<std::string> lines_;
  int widest_ = 0;
  int top_ = 0;
  int left_ = 0;
};

// ERR if none came. With no keyboard, as under `< /dev/null`, wgetch would not wait.
int await_key(Nanoseconds longest) {
  pollfd screen{.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  const auto wait = static_cast<int>(std::clamp<Nanoseconds>(longest / millisecond + 1, 1, 1000));
  const Nanoseconds start = now();
  wtimeout(stdscr, wait);
  const int key = wgetch(stdscr);
  const bool came_back_early = now() - start < wait * millisecond / 2;
  if (key == ERR && poll(&screen, 1, came_back_early ? wait : 0) > 0) {
    throw CommandError("the terminal is gone", 1);
  }
  return key;
}

}  // namespace

bool page_live(FunctionRef<std::string()> text, Nanoseconds interval) {
  // The portable build's ncurses looks only in the folder where it was built.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  // The size is the terminal's own, even if LINES and COLUMNS are set and stale.
  unsetenv("LINES");
  unsetenv("COLUMNS");
  const auto close_screen = [](SCREEN* screen) {
    endwin();
    delscreen(screen);
  };
  const std::unique_ptr<SCREEN, decltype(close_screen)> screen(newterm(nullptr, stdout, stdin));
  if (!screen) return false;
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);

  Pager pager;
  for (Nanoseconds due = now();;) {
    if (now() >= due) {
      due = now() + interval;
      pager.set_text(text());
    }
    pager.draw();
    const int key = await_key(due - now());
    if (key == 'q' || key == 'Q') return true;
    pager.scroll_for(key);
  }
}

}  // namespace vramshim
