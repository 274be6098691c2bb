// Built with AddressSanitizer, whose start-up calls dlsym before malloc and strcmp work.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  char* text = strdup("sanitized=1");
  if (!text) return 1;
  puts(text);
  free(text);
  return 0;
}
