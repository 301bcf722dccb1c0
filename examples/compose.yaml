services:
  mote-edge:
    build: ..
    # For a camera: [stream, --source, "rtsp://...", --events-only, --bundle, /bundle, ...]
    command: [serve, --bundle, /bundle, --watch, --http, "0.0.0.0:8080", --http-host, mote-edge]
    # The bundle is read-only, so these cannot be made there. Put them in a .env file beside this one.
    environment:
      MOTE_EDGE_HTTP_KEY: ${MOTE_EDGE_HTTP_KEY:?set it to 12 or more characters, such as those of openssl rand -hex 12}
      MOTE_EDGE_HTTP_SECRET: ${MOTE_EDGE_HTTP_SECRET:-}  # without it, nobody can teach or reset the totals
    ports:
      - 127.0.0.1:8080:8080  # for other machines, give 8080:8080, and their name for this one to --http-host
    volumes:
      - ../mote-bundle:/bundle:ro
      - data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
volumes:
  data:
