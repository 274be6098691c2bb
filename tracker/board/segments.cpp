#include "tracker/board/segments.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cerrno>

namespace vramshim {
namespace {

constexpr int owner_only = 0600;
// An odd size, in case another program's segment is given a token's old number.
constexpr size_t token_bytes = 59;

void* attach_segment(int segment) {
  void* memory = shmat(segment, nullptr, 0);
  return reinterpret_cast<intptr_t>(memory) == -1 ? nullptr : memory;
}

bool could_be_board(const shmid_ds& status) {
  return status.shm_segsz == sizeof(BoardLayout) && (status.shm_perm.mode & 0777) == owner_only &&
         status.shm_perm.uid == status.shm_perm.cuid;
}

BoardLayout* attach_board_at(key_t key) {
  const int segment = shmget(key, sizeof(BoardLayout), IPC_CREAT | SHM_NORESERVE | owner_only);
  shmid_ds status{};
  if (segment < 0 || shmctl(segment, IPC_STAT, &status) != 0 || !could_be_board(status) ||
      status.shm_perm.uid != geteuid()) {
    return nullptr;
  }
  auto* board = static_cast<BoardLayout*>(attach_segment(segment));
  if (board == nullptr) return nullptr;
  uint64_t signature = 0;
  if (!board->signature.compare_exchange_strong(signature, BoardLayout::version_1) &&
      signature != BoardLayout::version_1) {
    shmdt(board);
    return nullptr;
  }
  Nanoseconds unborn = 0;
  board->birth.compare_exchange_strong(unborn, now(CLOCK_REALTIME));
  madvise(board, sizeof *board, MADV_DONTDUMP);  // a core dump would fill in its holes
  return board;
}

}  // namespace

// A key may be taken by another program, or by a user who has this ID in another namespace.
BoardLayout* attach_own_board() {
  for (uint32_t choice = 0; choice < 8; ++choice) {
    const uint32_t key = 0x76730000 + geteuid() * 8 + choice;
    if (key == IPC_PRIVATE) continue;
    if (BoardLayout* board = attach_board_at(static_cast<key_t>(key))) return board;
  }
  return nullptr;
}

void Board::Detach::operator()(BoardLayout* layout) const { shmdt(layout); }

std::vector<Board> attach_visible_boards() {
  std::vector<Board> boards;
  shm_info all{};
  const int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&all));
  for (int index = 0; index <= last; ++index) {
    shmid_ds status{};
    const int segment = shmctl(index, SHM_STAT, &status);
    if (segment < 0 || !could_be_board(status)) continue;
    Board board{status.shm_perm.uid, nullptr};
    board.layout.reset(static_cast<BoardLayout*>(attach_segment(segment)));
    if (board.layout && board.layout->signature == BoardLayout::version_1 &&
        board.layout->birth != 0) {
      boards.push_back(std::move(board));
    }
  }
  return boards;
}

int make_token() {
  const int segment = shmget(IPC_PRIVATE, token_bytes, owner_only);
  if (segment < 0) return 0;
  void* memory = attach_segment(segment);
  shmctl(segment, IPC_RMID, nullptr);  // which takes effect at the last detach
  if (memory == nullptr) return 0;
  madvise(memory, token_bytes, MADV_DONTFORK);
  return ~segment;
}

bool is_token_gone(int token) {
  shmid_ds status{};
  if (shmctl(~token, IPC_STAT, &status) == 0) return status.shm_segsz != token_bytes;
  return errno == EINVAL || errno == EIDRM;
}

std::optional<pid_t> token_holder(int token, uid_t owner) {
  shmid_ds status{};
  if (shmctl(~token, IPC_STAT, &status) != 0 || status.shm_segsz != token_bytes ||
      status.shm_perm.cuid != owner) {
    return std::nullopt;
  }
  return status.shm_cpid;
}

}  // namespace vramshim
