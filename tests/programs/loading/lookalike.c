// A library of the program's own whose names resemble, or are, the vendors'.
int cudnnCreate(void) { return 101; }
int curl_easy_init(void) { return 102; }
int cuMemAlloc_v2_mine(void) { return 103; }
int cuMem(void) { return 104; }
int hipMallocator(void) { return 105; }
int cuMemAlloc_v2(void) { return 106; }
int hipMalloc(void) { return 107; }
