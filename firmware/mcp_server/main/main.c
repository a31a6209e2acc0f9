// The reference MCP server: mcp-c-sdk over HTTP, with one of everything that the suites can test.
#include "auth.h"
#include "esp_http_server.h"
#include "esp_mcp_mgr.h"
#include "hil_console.h"
#include "hil_network.h"
#include "sdkconfig.h"
#include "server.h"

#define ENDPOINT "mcp_server"

#if CONFIG_MCP_HTTP_SSE_ENABLE
#define READY_ENDPOINTS "streamable-http=:80/" ENDPOINT " sse=:80/" ENDPOINT "_sse"
#else
#define READY_ENDPOINTS "streamable-http=:80/" ENDPOINT
#endif

esp_mcp_t *g_server;

static void serve_http(void)
{
    httpd_config_t http_config = HTTPD_DEFAULT_CONFIG();
    http_config.stack_size = CONFIG_HIL_JSON_STACK_BYTES;
    const esp_mcp_mgr_config_t config = {
        .transport = esp_mcp_transport_http_server,
        .config = &http_config,
        .instance = g_server,
    };
    esp_mcp_mgr_handle_t manager;
    ESP_ERROR_CHECK(esp_mcp_mgr_init(config, &manager));
    ESP_ERROR_CHECK(esp_mcp_mgr_start(manager));
    ESP_ERROR_CHECK(esp_mcp_mgr_register_endpoint(manager, ENDPOINT, NULL));
}

void app_main(void)
{
    hil_console_start();
    hil_network_connect();
    auth_ask_for_settings();

    ESP_ERROR_CHECK(esp_mcp_create(&g_server));
    add_device_tools();
    add_client_request_tools();
    add_echo_tools();
    add_probe_tools();
    add_resources();
    add_prompts();
    add_completions();

    serve_http();
    hil_network_report_ready(READY_ENDPOINTS);
}
