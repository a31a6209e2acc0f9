dependencies:
  idf: ">=5.4,<6.1"
  espressif/cjson: "^1.7.19"
  espressif/esp_service: "~0.5.2"
