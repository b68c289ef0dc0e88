/* Empty on purpose: the linker's flags make this library stand for libomp.so.5. See connect.c. */
typedef int nothing;
