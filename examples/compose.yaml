services:
  mote-edge:
    build: ..
    # For a camera: [stream, --source, "rtsp://...", --events-only, --bundle, /bundle, ...]
    command: [serve, --bundle, /bundle, --watch, --http, "0.0.0.0:8080", --http-host, mote-edge]
    ports:
      - 127.0.0.1:8080:8080  # it has no password
    volumes:
      - ../mote-bundle:/bundle:ro
      - data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
volumes:
  data:
