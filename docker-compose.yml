# `docker compose up` trains the demo and serves it at http://localhost:8000.
# docs/deployment.md shows how to use your own chips and keys.
name: chipqa

x-server: &server
  build: { context: ., target: serve }
  depends_on:
    train: { condition: service_completed_successfully }
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s

x-settings: &settings
  CHIPQA_MODEL: ${CHIPQA_MODEL:-demo}
  CHIPQA_API_KEYS: ${CHIPQA_API_KEYS:-}
  CHIPQA_STATION_KEYS: ${CHIPQA_STATION_KEYS:-}
  CHIPQA_WEBHOOK: ${CHIPQA_WEBHOOK:-}
  # Callers reach the container from Docker's bridge, not from its loopback. It is the ports below
  # that keep other machines out: set keys, which overrule this, before publishing them wider.
  CHIPQA_ALLOW_ANONYMOUS: "true"
  CHIPQA_ALLOWED_HOSTS: localhost

services:
  train:
    build: { context: ., target: train }
    command: [demo, --no-serve]
    volumes: ["models:/models", "decisions:/data"]

  serve:
    <<: *server
    environment: *settings
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/models:ro", "decisions:/data"]

  # `docker compose --profile ingest up` also takes in the datalogs that turn up in a folder.
  ingest:
    <<: *server
    build: { context: ., target: train }
    profiles: [ingest]
    command: [ingest, /datalogs, --watch]
    environment:
      CHIPQA_MODEL: ${CHIPQA_MODEL:-demo}
    volumes: ["models:/models:ro", "decisions:/data", "${DATALOGS:-./datalogs}:/datalogs:ro"]

  # Two services, as a range of ports shared by `replicas` does not say which gets which.
  replica: &replica
    <<: *server
    profiles: [postgres]
    depends_on:
      train: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
    environment:
      <<: *settings
      CHIPQA_DECISION_LOG: postgresql://chipqa@postgres/chipqa
      PGPASSWORD: ${POSTGRES_PASSWORD:-chipqa}
    networks: [default, database]
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["models:/models:ro"]

  replica2:
    <<: *replica
    ports: ["127.0.0.1:8002:8000"]

  postgres:
    image: docker.io/library/postgres:15
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: chipqa
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-chipqa}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=chipqa]
      interval: 2s
      retries: 30
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]

networks:
  database: { internal: true }

volumes:
  models:
  decisions:
  postgres:
