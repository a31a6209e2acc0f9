// One MCP server for each transport. Limits are esp_service's defaults.
#include "driver/uart.h"
#include "driver/uart_vfs.h"
#include "esp_service_mcp_trans_http.h"
#include "esp_service_mcp_trans_sse.h"
#include "esp_service_mcp_trans_stdio.h"
#include "esp_service_mcp_trans_uart.h"
#include "esp_service_mcp_trans_ws.h"
#include "hub.h"
#include "sdkconfig.h"

#if CONFIG_ESP_MCP_TRANSPORT_SDIO
#include "driver/sdio_slave.h"
#include "esp_service_mcp_trans_sdio.h"
#endif

#if !CONFIG_ESP_CONSOLE_UART
#error "The stdio transport needs the console on a UART"
#endif

// Most transports default to 4096, which leaves a tool next to nothing.
#define STACK_BYTES CONFIG_HIL_JSON_STACK_BYTES
// By default, SSE would take the port of plain HTTP.
#define SSE_PORT 80
#define CONSOLE_RECEIVE_BYTES 8192
#define MAX_SERVERS 6

static esp_service_mcp_server_t *s_servers[MAX_SERVERS];
static _Atomic size_t s_server_count;

static void serve(esp_service_mcp_trans_t *transport)
{
    esp_service_mcp_server_config_t config = ESP_SERVICE_MCP_SERVER_CONFIG_DEFAULT();
    config.transport = transport;
    config.server_name = "service_hub";
    ESP_ERROR_CHECK(esp_service_manager_as_tool_provider(g_manager, &config.tool_provider));
    ESP_ERROR_CHECK(esp_service_mcp_server_create(&config, &s_servers[s_server_count]));
    ESP_ERROR_CHECK(esp_service_mcp_server_start(s_servers[s_server_count]));
    s_server_count++;
}

static void serve_network(void)
{
    esp_service_mcp_trans_t *transport;

    esp_service_mcp_http_config_t http = ESP_SERVICE_MCP_HTTP_CONFIG_DEFAULT();
    http.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_http_create(&http, &transport));
    serve(transport);

    esp_service_mcp_sse_config_t sse = ESP_SERVICE_MCP_SSE_CONFIG_DEFAULT();
    sse.port = SSE_PORT;
    sse.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_sse_create(&sse, &transport));
    serve(transport);

    esp_service_mcp_ws_config_t websocket = ESP_SERVICE_MCP_WS_CONFIG_DEFAULT();
    websocket.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_ws_create(&websocket, &transport));
    serve(transport);
}

static void serve_serial_lines(void)
{
    esp_service_mcp_trans_t *transport;

    esp_service_mcp_uart_config_t uart = ESP_SERVICE_MCP_UART_CONFIG_DEFAULT();
    uart.tx_pin = CONFIG_HUB_UART_TX_GPIO;
    uart.rx_pin = CONFIG_HUB_UART_RX_GPIO;
    uart.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_uart_create(&uart, &transport));
    serve(transport);

    // A setting that was answered twice must not pass for a request.
    ESP_ERROR_CHECK(uart_flush_input(CONFIG_ESP_CONSOLE_UART_NUM));
    esp_service_mcp_stdio_config_t stdio = ESP_SERVICE_MCP_STDIO_CONFIG_DEFAULT();
    stdio.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_stdio_create(&stdio, &transport));
    serve(transport);

#if CONFIG_ESP_MCP_TRANSPORT_SDIO
    esp_service_mcp_sdio_config_t sdio = ESP_SERVICE_MCP_SDIO_CONFIG_DEFAULT();
    sdio.recv_buffer_size = SDIO_SLAVE_RECV_MAX_BUFFER; // The default is 4 bytes more than the driver allows.
    sdio.stack_size = STACK_BYTES;
    ESP_ERROR_CHECK(esp_service_mcp_trans_sdio_create(&sdio, &transport));
    serve(transport);
#endif
}

void servers_prepare_console(void)
{
    // Without the driver, select() fails at once and the stdio transport spins.
    ESP_ERROR_CHECK(uart_driver_install(CONFIG_ESP_CONSOLE_UART_NUM, CONSOLE_RECEIVE_BYTES, 0, 0, NULL, 0));
    uart_vfs_dev_use_driver(CONFIG_ESP_CONSOLE_UART_NUM);
    uart_vfs_dev_port_set_rx_line_endings(CONFIG_ESP_CONSOLE_UART_NUM, ESP_LINE_ENDINGS_LF);
}

const char *servers_start(void)
{
    serve_network();
    serve_serial_lines();
    return "http=:8080/mcp sse=:80/mcp/sse websocket=:8081/mcp stdio=console";
}

void servers_notify(const char *method)
{
    for (size_t index = 0; index < s_server_count; index++) {
        esp_service_mcp_server_notify(s_servers[index], method, NULL); // Plain HTTP always declines.
    }
}
