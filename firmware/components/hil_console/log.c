// The SDKs log what they receive. At 115200 baud a 64 KiB body takes longer than the task watchdog allows.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "console_input.h"
#include "driver/uart_vfs.h"
#include "esp_log.h"
#include "hil_console.h"
#include "sdkconfig.h"

#define MAX_MESSAGE_BYTES 512

static int print_cut(int length, const char *format, va_list arguments)
{
    // On the heap, as any task may log, however small its stack.
    char *head = malloc(MAX_MESSAGE_BYTES);
    if (head) {
        vsnprintf(head, MAX_MESSAGE_BYTES, format, arguments);
        // The bench knows an echo by its whole lines, and could take half of one for a crash.
        head[strcspn(head, "\r\n")] = '\0';
    }
    const int printed = printf("%s... (cut from %d bytes)" LOG_RESET_COLOR "\n", head ? head : "", length);
    free(head);
    return printed;
}

static int print_message(const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    const int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    return length > MAX_MESSAGE_BYTES ? print_cut(length, format, arguments) : vprintf(format, arguments);
}

void hil_console_start(void)
{
    console_input_start();
#if CONFIG_ESP_CONSOLE_UART
    // Without the driver a task spins while it prints, so many short lines starve the idle task too.
    uart_vfs_dev_use_driver(CONFIG_ESP_CONSOLE_UART_NUM);
#endif
    esp_log_set_vprintf(print_message);
}
