// Keeps libm out of every preloaded process, where loading it is a sixth of what we add to a start.
//
// toml++ reads numbers with std::from_chars, whose object file refers to these two functions of
// libm's. Ours are seen only inside this library. At worst the last bit of a number in the policy
// file follows the program's rounding mode.
#include <cfenv>

namespace vramshim {

int rounding_mode() asm("fegetround");
int rounding_mode() { return FE_TONEAREST; }

int set_rounding_mode(int mode) asm("fesetround");
int set_rounding_mode(int /*mode*/) { return 0; }

}  // namespace vramshim
