targets:
  - esp32s3
dependencies:
  idf: ">=5.4,<6.1"
  espressif/esp_serial_slave_link: "^1.1.2"
