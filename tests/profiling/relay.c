// A plugin that puts one frame of its own on the stack.

int RELAY(void (*call)(void)) {
  volatile char frame[FRAME_BYTES];
  frame[0] = 0;
  call();
  return frame[0];
}
