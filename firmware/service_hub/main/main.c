// The reference ESP Service device: several services under one manager, served over every transport.
#include "hil_console.h"
#include "hil_network.h"
#include "hub.h"

esp_service_manager_t *g_manager;

void app_main(void)
{
    servers_prepare_console();
    hil_console_start();
    hil_network_connect();

    ESP_ERROR_CHECK(esp_service_manager_create(NULL, &g_manager));
    add_control_service();
    add_probe_service();
    add_speaker_service();

    hil_network_report_ready(servers_start());
}
