"""Where answers go: MQTT, Modbus, Home Assistant, Frigate, webhooks, files and the screen."""
