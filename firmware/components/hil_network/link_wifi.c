#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "esp_event.h"
#include "esp_timer.h"
#include "esp_wifi.h"
#include "hil_console.h"
#include "link.h"
#include "nvs_flash.h"
#include "sdkconfig.h"

#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 4000
// The bench gives up at the first report. After a reset, an access point that still holds the old
// association may turn the board away for a while.
#define SHORT_PATIENCE_S 10
#define LONG_PATIENCE_S 40

#if CONFIG_HIL_WIFI_POWER_SAVE
#define POWER_SAVE WIFI_PS_MIN_MODEM
#else
#define POWER_SAVE WIFI_PS_NONE
#endif

static esp_timer_handle_t s_retry_timer;

// Touched only by the event task.
static bool s_connected;
static uint32_t s_pause_ms;
static int64_t s_quiet_since_us; // when joining began, or a failure was last reported

static void connect_after(uint32_t pause_ms)
{
    esp_timer_stop(s_retry_timer); // Fails if it is not running, as is usual.
    ESP_ERROR_CHECK_WITHOUT_ABORT(esp_timer_start_once(s_retry_timer, pause_ms * 1000ULL));
}

static void attempt_connection(void *unused)
{
    // No event follows an attempt that did not start.
    if (ESP_ERROR_CHECK_WITHOUT_ABORT(esp_wifi_connect()) != ESP_OK) {
        connect_after(LONGEST_PAUSE_MS);
    }
}

static void start_joining(void)
{
    s_connected = false;
    s_pause_ms = FIRST_PAUSE_MS;
    s_quiet_since_us = esp_timer_get_time();
    connect_after(0);
}

// Not WIFI_REASON_AUTH_EXPIRE, which says only that the access point did not answer or has forgotten us.
static bool suggests_wrong_settings(int reason)
{
    switch (reason) {
    case WIFI_REASON_4WAY_HANDSHAKE_TIMEOUT:
    case WIFI_REASON_HANDSHAKE_TIMEOUT:
    case WIFI_REASON_AUTH_FAIL:
    case WIFI_REASON_NO_AP_FOUND:
    case WIFI_REASON_NO_AP_FOUND_W_COMPATIBLE_SECURITY:
    case WIFI_REASON_NO_AP_FOUND_IN_AUTHMODE_THRESHOLD:
        return true;
    default:
        return false;
    }
}

static void retry_joining(int reason)
{
    const int64_t now_us = esp_timer_get_time();
    const int64_t patience_s = suggests_wrong_settings(reason) ? SHORT_PATIENCE_S : LONG_PATIENCE_S;
    if (now_us - s_quiet_since_us >= patience_s * 1000 * 1000) {
        hil_console_report("wifi-failed reason=%d", reason);
        s_quiet_since_us = now_us;
    }
    connect_after(s_pause_ms);
    s_pause_ms = MIN(2 * s_pause_ms, LONGEST_PAUSE_MS);
}

static void on_wifi_event(void *context, esp_event_base_t base, int32_t id, void *data)
{
    if (id == WIFI_EVENT_STA_START) {
        start_joining();
    } else if (id == WIFI_EVENT_STA_CONNECTED) {
        s_connected = true;
    } else if (id == WIFI_EVENT_STA_DISCONNECTED) {
        const wifi_event_sta_disconnected_t *event = data;
        if (s_connected) {
            hil_console_report("wifi-lost reason=%d", event->reason);
            start_joining();
        } else {
            retry_joining(event->reason);
        }
    }
}

// The driver's fields need no terminator when they are full.
static void ask_into_field(const char *name, size_t min_length, uint8_t *field, size_t field_size)
{
    char *value = hil_console_ask(name, min_length, field_size);
    memcpy(field, value, strlen(value));
    free(value);
}

// The radio keeps its calibration in NVS, where an earlier firmware may have left anything.
static void prepare_calibration_storage(void)
{
    if (nvs_flash_init() != ESP_OK) {
        ESP_ERROR_CHECK(nvs_flash_erase());
        ESP_ERROR_CHECK(nvs_flash_init());
    }
}

esp_netif_t *link_start(void)
{
    wifi_config_t config = {.sta.sae_pwe_h2e = WPA3_SAE_PWE_BOTH};
    ask_into_field("wifi_ssid", 1, config.sta.ssid, sizeof(config.sta.ssid));
    ask_into_field("wifi_password", 0, config.sta.password, sizeof(config.sta.password));

    const esp_timer_create_args_t retry = {.callback = attempt_connection, .name = "wifi_retry"};
    ESP_ERROR_CHECK(esp_timer_create(&retry, &s_retry_timer));
    prepare_calibration_storage();
    esp_netif_t *interface = esp_netif_create_default_wifi_sta();
    wifi_init_config_t driver_config = WIFI_INIT_CONFIG_DEFAULT();
    driver_config.nvs_enable = false; // The password must not reach flash.
    ESP_ERROR_CHECK(esp_wifi_init(&driver_config));
    ESP_ERROR_CHECK(esp_wifi_set_storage(WIFI_STORAGE_RAM));
    ESP_ERROR_CHECK(esp_event_handler_register(WIFI_EVENT, ESP_EVENT_ANY_ID, on_wifi_event, NULL));
    ESP_ERROR_CHECK(esp_wifi_set_mode(WIFI_MODE_STA));
    ESP_ERROR_CHECK(esp_wifi_set_config(WIFI_IF_STA, &config));
    ESP_ERROR_CHECK(esp_wifi_start());
    ESP_ERROR_CHECK(esp_wifi_set_ps(POWER_SAVE));
    return interface;
}

const char *link_power_save(void)
{
    wifi_ps_type_t mode;
    ESP_ERROR_CHECK(esp_wifi_get_ps(&mode));
    switch (mode) {
    case WIFI_PS_MIN_MODEM:
        return "min_modem";
    case WIFI_PS_MAX_MODEM:
        return "max_modem";
    default:
        return "none";
    }
}
