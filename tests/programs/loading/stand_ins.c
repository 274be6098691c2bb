// Some dynamic loaders name their pointers after the functions that they will point to.
int (*cuDeviceGetUuid_v2)(void*, int);
