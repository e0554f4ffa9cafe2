# BEAMD_API_KEY=... MODEL=google-t5/t5-small docker compose -f docker/compose.yaml up
name: beamd

services:
  beamd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: beamd
    command: ["serve", "${MODEL:-/usr/share/beamd/pronounce}"]
    environment:
      - BEAMD_API_KEY=${BEAMD_API_KEY?set it to a key, or to nothing to serve without one}
      - HF_TOKEN
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - cache:/cache
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s # longer than --drain-timeout

volumes:
  cache:
