// The reference MCP client: on "connect URL TIMEOUT_MS [TOKEN]" it tours that server with mcp-c-sdk.
#include <stdlib.h>
#include <string.h>

#include "connection.h"
#include "esp_system.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "hil_command.h"
#include "hil_console.h"
#include "hil_network.h"
#include "sdkconfig.h"
#include "tour.h"

#define MAX_COMMAND_BYTES 512

static void visit(const char *url, int timeout_ms, const char *token)
{
    connection_t connection;
    const esp_err_t error = connection_open(&connection, url, timeout_ms, token);
    if (error != ESP_OK) {
        hil_console_report("client connect failed %s", esp_err_to_name(error));
        return;
    }
    // The SDK does not tell an expired session from other failures, so any of them earns a new handshake.
    if (!tour(&connection)) {
        tour(&connection);
    }
    connection_close(&connection);
}

static void obey_commands(void *unused)
{
    static char line[MAX_COMMAND_BYTES];
    while (true) {
        hil_command_read(line, sizeof(line));
        char *rest;
        const char *verb = strtok_r(line, " ", &rest);
        const char *url = strtok_r(NULL, " ", &rest);
        const char *timeout_ms = strtok_r(NULL, " ", &rest);
        const char *token = strtok_r(NULL, " ", &rest);
        if (timeout_ms && strcmp(verb, "connect") == 0 && atoi(timeout_ms) > 0) {
            visit(url, atoi(timeout_ms), token);
            hil_console_report("client done heap=%u", (unsigned)esp_get_free_heap_size());
        } else {
            hil_console_report("client usage: connect URL TIMEOUT_MS [TOKEN]");
        }
    }
}

void app_main(void)
{
    hil_console_start();
    hil_network_connect();
    const BaseType_t created = xTaskCreate(obey_commands, "mcp_client", CONFIG_HIL_JSON_STACK_BYTES, NULL,
                                           tskIDLE_PRIORITY + 1, NULL);
    ESP_ERROR_CHECK(created == pdPASS ? ESP_OK : ESP_ERR_NO_MEM);
    hil_network_report_ready("role=client");
}
