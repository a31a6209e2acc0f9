if(CONFIG_ETH_USE_OPENETH)
    set(link_source "link_qemu_ethernet.c")
else()
    set(link_source "link_wifi.c")
endif()

idf_component_register(SRCS "network.c" "${link_source}"
                       INCLUDE_DIRS "include"
                       PRIV_REQUIRES esp_eth esp_event esp_netif esp_timer esp_wifi hil_console nvs_flash)
