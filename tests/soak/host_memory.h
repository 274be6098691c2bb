// What the process holds on the host: the simulator's share and the shim's together.
#pragma once

// Call it with every thread at rest. `progress` runs from 0 to 1.
void sample_host(double progress);
// Notes the means of the second and last quarters, as NAME.early and NAME.late.
void note_host(void);
