// The "@hil" console lines that a firmware exchanges with the bench.
#pragma once

#include <stddef.h>

// Call before the rest. From now on what is typed is kept until it is read, long log messages are cut
// short, and a task that waits for the UART lets others run. A UART driver that is installed is kept.
void hil_console_start(void);

// Prints "@hil " and the formatted text on a line of its own, whatever the log level.
void hil_console_report(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Asks the bench for a setting and blocks until a value of min_length..max_length bytes arrives.
// The caller frees the string. Call from one task at a time.
char *hil_console_ask(const char *name, size_t min_length, size_t max_length);
