#include "hil_command.h"

#include "console_input.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

static char next_byte(void)
{
    char byte;
    while (!console_input_read(CONSOLE_PORT_UART, &byte) && !console_input_read(CONSOLE_PORT_USB, &byte)) {
        vTaskDelay(1);
    }
    return byte;
}

void hil_command_read(char *line, size_t size)
{
    size_t length;
    do {
        length = 0;
        for (char byte = next_byte(); byte != '\n' && byte != '\r'; byte = next_byte()) {
            if (length < size) {
                line[length++] = byte;
            }
        }
    } while (length == 0 || length == size);
    line[length] = '\0';
}
