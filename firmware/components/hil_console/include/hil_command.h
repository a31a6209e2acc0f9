// Commands that the bench, or a person, types on the console.
#pragma once

#include <stddef.h>

// Blocks until a line arrives that is not empty and fits in `size` bytes with its NUL.
void hil_command_read(char *line, size_t size);
