idf_component_register(SRCS "command.c" "console_input.c" "console_output.c" "log.c" "settings.c"
                       INCLUDE_DIRS "include"
                       PRIV_REQUIRES esp_driver_uart hal vfs)
