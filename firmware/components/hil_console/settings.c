// "@hil need NAME" and its answer, "@hil set NAME HEX". Values may be secrets: never log one.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "console_input.h"
#include "esp_err.h"
#include "esp_log.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "hil_console.h"

#define ANSWER_PREFIX "@hil set "
#define ASK_INTERVAL_TICKS pdMS_TO_TICKS(1000)

static const char *TAG = "hil_console";

typedef struct {
    const char *name;
    size_t min_length;
    size_t max_length;
} question_t;

typedef struct {
    char *text;
    size_t length;
    size_t capacity;
} line_t;

static char *allocate_string(size_t length)
{
    char *text = calloc(length + 1, 1);
    ESP_ERROR_CHECK(text ? ESP_OK : ESP_ERR_NO_MEM);
    return text;
}

// True once line->text holds a whole line. Bytes past the capacity are dropped.
static bool read_line(console_port_t port, line_t *line)
{
    char byte;
    while (console_input_read(port, &byte)) {
        if (byte == '\n' || byte == '\r') {
            line->text[line->length] = '\0';
            line->length = 0;
            return true;
        }
        if (byte == '@') {
            line->length = 0; // Opening a port can put noise in front of the answer.
        }
        if (line->length < line->capacity) {
            line->text[line->length++] = byte;
        }
    }
    return false;
}

// The HEX part if the line sets `name`, else NULL.
static const char *find_hex(const char *line, const char *name)
{
    if (strncmp(line, ANSWER_PREFIX, strlen(ANSWER_PREFIX)) != 0) {
        return NULL;
    }
    line += strlen(ANSWER_PREFIX);
    if (strncmp(line, name, strlen(name)) != 0) {
        return NULL;
    }
    line += strlen(name);
    if (*line == ' ') {
        return line + 1;
    }
    return *line == '\0' ? line : NULL;
}

// NULL unless `hex` is pairs of digits, none of them 00.
static char *decode_hex(const char *hex)
{
    char *value = allocate_string(strlen(hex) / 2);
    for (char *next = value; *hex; hex += 2, next++) {
        const char pair[] = {hex[0], hex[1], '\0'};
        if (isxdigit((unsigned char)pair[0]) && isxdigit((unsigned char)pair[1])) {
            *next = (char)strtol(pair, NULL, 16);
        }
        if (*next == '\0') {
            free(value);
            return NULL;
        }
    }
    return value;
}

static char *parse_answer(const question_t *question, const char *line)
{
    const char *hex = find_hex(line, question->name);
    if (!hex) {
        return NULL;
    }
    char *value = decode_hex(hex);
    if (value && strlen(value) >= question->min_length && strlen(value) <= question->max_length) {
        return value;
    }
    ESP_LOGE(TAG, "%s must be %u to %u bytes of text, in hex", question->name,
             (unsigned)question->min_length, (unsigned)question->max_length);
    free(value);
    return NULL;
}

static char *wait_for_answer(const question_t *question, line_t lines[CONSOLE_PORT_COUNT])
{
    const TickType_t start = xTaskGetTickCount();
    while (xTaskGetTickCount() - start < ASK_INTERVAL_TICKS) {
        for (console_port_t port = 0; port < CONSOLE_PORT_COUNT; port++) {
            while (read_line(port, &lines[port])) {
                char *value = parse_answer(question, lines[port].text);
                if (value) {
                    return value;
                }
            }
        }
        vTaskDelay(1);
    }
    return NULL;
}

char *hil_console_ask(const char *name, size_t min_length, size_t max_length)
{
    const question_t question = {name, min_length, max_length};
    // Room for one byte too many, so that a value which was cut short is refused as too long.
    const size_t capacity = strlen(ANSWER_PREFIX) + strlen(name) + strlen(" ") + 2 * (max_length + 1);
    line_t lines[CONSOLE_PORT_COUNT];
    for (console_port_t port = 0; port < CONSOLE_PORT_COUNT; port++) {
        lines[port] = (line_t) {.text = allocate_string(capacity), .capacity = capacity};
    }

    char *value = NULL;
    while (!value) {
        hil_console_report("need %s", name);
        value = wait_for_answer(&question, lines);
    }

    for (console_port_t port = 0; port < CONSOLE_PORT_COUNT; port++) {
        free(lines[port].text);
    }
    return value;
}
