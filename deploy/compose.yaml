# Turnkeep on one machine, each service in a container of its own. See docs/deployment.md.
name: turnkeep

x-service: &service
  image: ${TURNKEEP_IMAGE:-turnkeep-service:0.1.0}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  healthcheck:
    # With bash, because the image has no curl, and starting Node for each check would cost more than an idle service.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/9464; printf 'GET /ready HTTP/1.0\r\n\r\n' >&3; read -r _ status _ <&3; [ "$$status" = 200 ]
    interval: ${TURNKEEP_HEALTH_INTERVAL:-10s}
    timeout: 10s
    retries: 6
    start_period: 2m
  volumes:
    - &configuration ${TURNKEEP_CONFIG_FILE:-./compose.turnkeep.yaml}:/etc/turnkeep/turnkeep.yaml:ro
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }
    nats: { condition: service_started }

x-environment: &environment
  TURNKEEP_CONFIG: /etc/turnkeep/turnkeep.yaml
  TURNKEEP_NATS_TOKEN: ${NATS_TOKEN:?Set it in deploy/.env, as docs/deployment.md shows}
  S3_SECRET_KEY: ${S3_SECRET_KEY:?Set it in deploy/.env, as docs/deployment.md shows}
  TURNKEEP_SCRIPTED: ${TURNKEEP_SCRIPTED:-false}

x-database: &database
  TURNKEEP_POSTGRES_URL: postgres://turnkeep:${POSTGRES_PASSWORD:?Set it in deploy/.env, as docs/deployment.md shows}@postgres/turnkeep

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnkeep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, because the server that sets up a new database answers on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=turnkeep]
      interval: 2s
      start_period: 2m

  nats:
    image: ${NATS_IMAGE:-nats:2.11}
    restart: unless-stopped
    command: [--jetstream, --store_dir=/data, "--auth=${NATS_TOKEN}"]
    volumes: [nats:/data]

  s3:
    image: ${S3_IMAGE:-chrislusf/seaweedfs:4.18}
    restart: unless-stopped
    entrypoint:
      # SeaweedFS answers a write before it is on the disk, and no setting of its own changes that. This attribute does.
      - sh
      - -c
      - chattr -R +S /data || echo "Writes to /data are not synchronous, so a loss of power can lose checkpoints." >&2; exec "$$@"
      - sh
      # Its master, volume and filer ports ask for no key, so they stay on loopback.
      - weed
      - server
      - -ip=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.iam=false
      - -s3.port.iceberg=0
    command: [-dir=/data, -s3.ip.bind=0.0.0.0, -s3.port=9000]
    environment:
      AWS_ACCESS_KEY_ID: turnkeep
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
      WEED_MASTER_VOLUME_GROWTH_COPY_1: "1"
    volumes: [seaweedfs:/data]
    healthcheck:
      # It also makes the bucket.
      test:
        - CMD-SHELL
        - |
          ask() {
            curl --fail --silent --aws-sigv4 aws:amz:us-east-1:s3 --user "turnkeep:$$AWS_SECRET_ACCESS_KEY" \
              --header x-amz-content-sha256:UNSIGNED-PAYLOAD "$$@" http://127.0.0.1:9000/turnkeep
          }
          ask --head || ask --request PUT
      interval: 2s
      start_period: 2m

  scheduler:
    <<: *service
    command: [serve, scheduler]
    environment: &with-database
      <<: [*environment, *database]

  committer:
    <<: *service
    command: [serve, committer]
    environment: *with-database

  checkpointer:
    <<: *service
    command: [serve, checkpointer]
    environment: *with-database

  notifier:
    <<: *service
    command: [serve, notifier]
    environment: *with-database

  # For pull requests and triggers. Start it with --profile forge.
  forge:
    <<: *service
    command: [serve, forge]
    profiles: [forge]
    environment:
      <<: [*environment, *database]
      FORGE_TOKEN: ${FORGE_TOKEN:-}

  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: [*environment, *database]
      OS_SECURITY_KEY: ${OS_SECURITY_KEY:?Set it in deploy/.env, as docs/deployment.md shows}
      WEBHOOK_SECRET: ${WEBHOOK_SECRET:-}
      # For sign-in and people's own credentials. See docs/team.md.
      CREDENTIALS_KEY: ${CREDENTIALS_KEY:-}
      OTHER_CREDENTIALS_KEY: ${OTHER_CREDENTIALS_KEY:-}
      OIDC_CLIENT_SECRET: ${OIDC_CLIENT_SECRET:-}
      FORGE_CLIENT_SECRET: ${FORGE_CLIENT_SECRET:-}
    ports: ["${TURNKEEP_LISTEN:-127.0.0.1:7777}:7777"]

  # Add more with --scale worker=N. Only workers hold the models' keys, and they have no database.
  worker:
    <<: *service
    command: [serve, sandbox-docker]
    # Whoever reaches the engine's socket is root on its machine, whatever their user in here.
    user: "0:0"
    environment:
      <<: *environment
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      FORGE_TOKEN: ${FORGE_TOKEN:-}
    volumes:
      - *configuration
      - ${TURNKEEP_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    # Longer than worker.drain_seconds, plus the time to save what stopped turns had done.
    stop_grace_period: 1m
    # So that workers stop first, while the services that end their turns still run.
    depends_on:
      scheduler: { condition: service_started }
      committer: { condition: service_started }
      checkpointer: { condition: service_started }

volumes:
  postgres:
  nats:
  seaweedfs:
