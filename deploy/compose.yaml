# A whole stack on simulated drive tests:
#   GRAFANA_ADMIN_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: stream-monitor

x-product: &product
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data", "cache:/cache"]

x-monitor: &monitor
  <<: *product
  command: >-
    run --kafka kafka:9092 --topic ue-samples --model /data/simulated.model
    --state /state --listen 0.0.0.0:9780
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [replayer] # Its first message creates the topic.
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9780/healthz')"]
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_LOG_RETENTION_HOURS: 6

  trainer:
    <<: *product
    command: demo --folder /data --speed 100000 --listen off

  replayer:
    <<: *product
    command: replay /data/simulated-feed.csv --kafka kafka:9092 --topic ue-samples --speed 1 --loop
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_started}
      trainer: {condition: service_completed_successfully}

  monitor-1:
    <<: *monitor
    volumes: ["data:/data:ro", "cache:/cache", "state-1:/state"]

  monitor-2:
    <<: *monitor
    volumes: ["data:/data:ro", "cache:/cache", "state-2:/state"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./prometheus/targets.compose.yml:/etc/prometheus/targets.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?set GRAFANA_ADMIN_PASSWORD, as there is no default}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-monitor.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes: {data: {}, cache: {}, state-1: {}, state-2: {}, prometheus: {}}
