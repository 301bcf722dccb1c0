# prometheus --config.file prometheus.yml
# Start each device with `--http 0.0.0.0:8080 --name NAME`, and with the fleet's key in MOTE_EDGE_HTTP_KEY.
global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: mote-edge  # the alerts and the dashboard look for this name
    authorization:
      credentials_file: key.txt
    static_configs:
      # Devices of one group should have the same bundle, and should have been taught the same.
      - targets: ["192.0.2.11:8080", "192.0.2.12:8080", "192.0.2.13:8080"]
        labels: { group: tills }
