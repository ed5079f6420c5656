# Redis, an S3 server, two workers, the gateway, Prometheus and Grafana. docs/operations/production.md has the steps.
# Secrets come from the environment, or from a file named .env beside this one.
name: wakeline

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-wakeline: &wakeline
  <<: *service
  build:
    context: ..
    dockerfile: ops/Dockerfile
  init: true
  depends_on:
    redis:
      condition: service_healthy
    s3:
      condition: service_healthy

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: wakeline
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set it to a long random text}

x-settings: &settings
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  WAKELINE_URL: redis://:${REDIS_PASSWORD:?Set it to a long random text of letters and digits}@redis:6379
  WAKELINE_LOG_FORMAT: json

services:
  redis:
    <<: *service
    image: redis:8
    user: redis
    command:
      - redis-server
      - /etc/redis/wakeline.conf
      - --maxmemory
      - ${REDIS_MAXMEMORY:-1gb}
      - --requirepass
      - ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./redis/redis.conf:/etc/redis/wakeline.conf:ro
      - redis:/data
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      # It reads its whole file before it answers.
      start_period: 10m
    # It writes a snapshot as it stops.
    stop_grace_period: 1m

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.09
    user: "1000:1000"
    # The image's own entrypoint adds flags that reserve gigabytes of disk.
    entrypoint: [weed, -logtostderr=true]
    command:
      - server
      - -dir=/data
      # The master, the volume server and the filer ask for no key, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      # As many volumes as the disk has room for.
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.iam=false
      - -s3.port.iceberg=0
    environment:
      <<: *s3-keys
      WEED_MASTER_VOLUME_GROWTH_COPY_1: 1
    volumes:
      - s3:/data
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      # The first check makes the bucket, which is a folder of the filer.
      test:
        - CMD-SHELL
        - >-
          bucket=http://127.0.0.1:8888/buckets/wakeline/;
          curl -fsS http://127.0.0.1:8333/healthz &&
          { curl -fs -o /dev/null $$bucket || curl -fsS -X POST $$bucket; }
      interval: 2s
      start_period: 2m
    stop_grace_period: 1m

  worker:
    <<: *wakeline
    command: [worker, "${APP:-shop.py}"]
    environment:
      <<: *settings
      WAKELINE_ARCHIVE: s3://wakeline/archive
      WAKELINE_METRICS_HOST: 0.0.0.0
      WAKELINE_METRICS_PORT: 9400
      # These are passed on if they are set.
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
    volumes:
      - ${APP_FOLDER:-../examples}:/app:ro
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9400/readyz', timeout=5)"]
      interval: 10s
      start_period: 1m
    # The drain of 25 s, and 12 s for a tool that hangs.
    stop_grace_period: 40s

  gateway:
    <<: *wakeline
    command: [serve]
    environment:
      <<: *settings
      WAKELINE_HOST: 0.0.0.0
      WAKELINE_TOKEN: ${WAKELINE_TOKEN:?Set it to a long random text}
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8700/readyz', timeout=5)"]
      interval: 10s
    # The drain of 10 s, and 3 s to close.
    stop_grace_period: 15s

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    user: nobody
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [wakeline_token]
    ports: ["127.0.0.1:9090:9090"]
    stop_grace_period: 30s

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set it to the password that the user admin is to have}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/wakeline/pool.json
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/wakeline:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    stop_grace_period: 15s

secrets:
  wakeline_token:
    environment: WAKELINE_TOKEN

volumes:
  redis:
  s3:
  prometheus:
  grafana:
