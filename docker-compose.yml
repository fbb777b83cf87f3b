# Run `make .env` once, to generate the passwords. See docs/deployment.md.
name: casekin

x-settings: &settings
  CASEKIN_DATABASE_URL: postgresql://casekin:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/casekin
  CASEKIN_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  CASEKIN_INDEX_HOST: index
  CASEKIN_INDEX_PORT: "8401"
  CASEKIN_HTTP_PORT: "8400"
  CASEKIN_DICOM_PORT: "11112"

x-casekin: &casekin
  image: casekin
  pull_policy: never
  # The later file wins, and `environment` wins over both. So that holds only the wiring.
  env_file: [deploy/defaults.env, { path: casekin.env, required: false }]
  environment: *settings
  volumes: [data:/data]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  migrate:
    <<: *casekin
    build: . # For all: two services may not build one image.
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  receiver:
    <<: *casekin
    command: [serve, receiver]
    environment:
      <<: *settings
      CASEKIN_DICOM_HOST: 0.0.0.0
      CASEKIN_ALLOWED_SENDERS: ${ALLOWED_SENDERS:?list the scanners in .env}
    ports: ["${LISTEN_ON:-127.0.0.1}:11112:11112"]
    healthcheck: { <<: *health, test: [CMD, casekin, probe, receiver] }

  worker:
    <<: *casekin
    command: [serve, worker]
    stop_grace_period: 5m
    healthcheck: { <<: *health, test: [CMD, casekin, probe, worker] }

  index:
    <<: *casekin
    command: [serve, index]
    environment:
      <<: *settings
      CASEKIN_INDEX_HOST: 0.0.0.0
    healthcheck: { <<: *health, test: [CMD, casekin, probe, index] }

  gateway:
    <<: *casekin
    command: [serve, gateway]
    environment:
      <<: *settings
      CASEKIN_HTTP_HOST: 0.0.0.0
      CASEKIN_BEHIND_PROXY: "true"
    healthcheck: { <<: *health, test: [CMD, casekin, probe, gateway] }

  proxy:
    image: caddy:2
    environment:
      SITE_NAME: ${SITE_NAME:-localhost}
    volumes: [./deploy/Caddyfile:/etc/caddy/Caddyfile:ro, certificates:/data]
    ports: ["${LISTEN_ON:-127.0.0.1}:443:443"]
    restart: unless-stopped
    depends_on:
      gateway: { condition: service_healthy }

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck: { <<: *health, test: [CMD-SHELL, redis-cli ping | grep -q PONG] }

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: casekin
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    # A failed statement's values would put patients in the log.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck: { <<: *health, test: [CMD, pg_isready, -h, 127.0.0.1, -U, casekin] }

volumes:
  data:
  postgres:
  redis:
  certificates:
