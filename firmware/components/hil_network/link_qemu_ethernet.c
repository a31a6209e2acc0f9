#include "esp_eth.h"
#include "esp_idf_version.h"
#include "link.h"

// The emulated PHY negotiates at once; the default wait is for real cables.
#define NEGOTIATION_TIMEOUT_MS 100

// With this controller, each version of ESP-IDF builds only one PHY driver.
#if ESP_IDF_VERSION_MAJOR >= 6
#define new_phy esp_eth_phy_new_generic
#else
#define new_phy esp_eth_phy_new_dp83848
#endif

esp_netif_t *link_start(void)
{
    const eth_mac_config_t mac_config = ETH_MAC_DEFAULT_CONFIG();
    eth_phy_config_t phy_config = ETH_PHY_DEFAULT_CONFIG();
    phy_config.autonego_timeout_ms = NEGOTIATION_TIMEOUT_MS;
    phy_config.reset_gpio_num = -1;

    esp_eth_mac_t *mac = esp_eth_mac_new_openeth(&mac_config);
    esp_eth_phy_t *phy = new_phy(&phy_config);
    const esp_eth_config_t driver_config = ETH_DEFAULT_CONFIG(mac, phy);
    esp_eth_handle_t driver;
    ESP_ERROR_CHECK(esp_eth_driver_install(&driver_config, &driver));

    const esp_netif_config_t interface_config = ESP_NETIF_DEFAULT_ETH();
    esp_netif_t *interface = esp_netif_new(&interface_config);
    ESP_ERROR_CHECK(esp_netif_attach(interface, esp_eth_new_netif_glue(driver)));
    ESP_ERROR_CHECK(esp_eth_start(driver));
    return interface;
}

const char *link_power_save(void)
{
    return "none";
}
