/* Reads CPython's frames and code objects without the GIL.
 *
 * A sample may catch the interpreter half-way through a call, and a code object may be freed
 * before it is looked at. So the kernel does the reading, and a bad pointer is only an error.
 */
#ifndef XPHI_PYTHON_STACK_H
#define XPHI_PYTHON_STACK_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t code, instruction;
} xphi_python_frame;

/* Addresses in the interpreter. Together they tell this code from a later one at its address. */
typedef struct {
    uintptr_t file_name, function_name, line_table, bytecode, bytecode_end;
    int64_t first_line;
} xphi_code;

/* This is a library of its own, so that libxphi loads into programs that are not Python. */
typedef struct {
    /* False for a Python whose frames are unknown here, or where a sandbox forbids the reading. */
    int (*can_read)(void);
    /* The calling thread's frames, innermost first. Safe in a signal handler. */
    int (*capture_stack)(xphi_python_frame *frames, int capacity);
    /* These return false or NULL if the object is gone. The caller frees what they return. */
    int (*read_code)(uintptr_t address, xphi_code *code);
    char *(*read_text)(uintptr_t address);
    unsigned char *(*read_bytes)(uintptr_t address, size_t *size);
    void (*in_interpreter)(void); /* any of its functions, for the address alone */
} xphi_python_reader;

/* The line of the instruction at a byte offset; that of the one before, if it has none. */
int xphi_line_at(const unsigned char *line_table, size_t size, int first_line, size_t offset);

#endif
