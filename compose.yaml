# A trial pool on one machine. docs/deploying.md walks through it.
#
#   docker compose up --build
#   docker compose --env-file deploy/compose/sentinel.env up --build   # On Redis Sentinel.

name: reberth

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 30s

# One image for everything, which the service `redis` builds.
x-reberth: &reberth
  image: localhost/reberth
  pull_policy: never
  init: true
  restart: unless-stopped
  environment: &environment
    REBERTH_REDIS: ${POOL_REDIS:-redis://redis:6379}
  depends_on:
    redis: { condition: service_healthy }

x-controller: &controller
  <<: *reberth
  command: reberth controller
  volumes: ["archive:/var/lib/reberth"]
  healthcheck: { <<: *health, test: python /opt/reberth/compose/healthy.py controller }

# A container that starts again has lost its processes, so each start is a new boot.
x-agent: &agent
  <<: *reberth
  restart: "no"
  command:
    - sh
    - -c
    - >-
      cat /proc/sys/kernel/random/uuid > /tmp/boot-id &&
      exec reberth agent --host "$$(hostname)" --drivers process
      --state-dir /var/lib/reberth/agent --boot-id-file /tmp/boot-id
  healthcheck: { <<: *health, test: python /opt/reberth/compose/healthy.py agent "$$(hostname)" }

# Sentinel records each server's role in its configuration, so that lives on the volume.
x-redis: &redis
  image: localhost/reberth
  pull_policy: never
  restart: unless-stopped
  command:
    - sh
    - -c
    - >-
      [ -f redis.conf ] || { cat /opt/reberth/compose/redis.conf; echo "$$ROLE"; } > redis.conf;
      exec redis-server "$$PWD/redis.conf" --min-replicas-to-write ${POOL_REPLICAS:-0}
  healthcheck: { <<: *health, interval: 2s, test: redis-cli ping | grep -q PONG }

x-replica: &replica
  <<: *redis
  profiles: [sentinel]
  environment: { ROLE: replicaof 172.30.84.10 6379 }

x-sentinel: &sentinel
  <<: *redis
  profiles: [sentinel]
  environment: *environment
  command:
    - sh
    - -c
    - >-
      case $$REBERTH_REDIS in *+sentinel://*) ;;
      *) echo "start this profile with --env-file deploy/compose/sentinel.env"; exit 2 ;; esac;
      [ -f sentinel.conf ] || cat /opt/reberth/compose/sentinel.conf > sentinel.conf;
      exec redis-server "$$PWD/sentinel.conf" --sentinel
  healthcheck: { <<: *health, test: redis-cli -p 26379 sentinel ckquorum reberth | grep -q ^OK }

services:
  redis:
    <<: *redis
    build: .
    volumes: ["redis:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.10 } }

  controller: *controller

  worker:
    <<: *reberth
    command: reberth worker
    healthcheck: { <<: *health, test: python /opt/reberth/compose/healthy.py worker }

  api:
    <<: *reberth
    command: reberth serve --listen 0.0.0.0:8470
    ports: ["127.0.0.1:8470:8470"]
    healthcheck: { <<: *health, test: "python /opt/reberth/compose/healthy.py api http://127.0.0.1:8470" }

  h1: { <<: *agent, hostname: h1, volumes: ["h1:/var/lib/reberth"] }
  h2: { <<: *agent, hostname: h2, volumes: ["h2:/var/lib/reberth"] }
  h3: { <<: *agent, hostname: h3, volumes: ["h3:/var/lib/reberth"] }

  apply:
    <<: *reberth
    restart: on-failure:5
    command: reberth apply /opt/reberth/compose/pool.toml --yes
    depends_on:
      controller: { condition: service_healthy }

  controller2: { <<: *controller, profiles: [sentinel] }

  # Fixed addresses: the name of a dead container stops resolving, which Sentinel takes badly.
  replica1:
    <<: *replica
    volumes: ["replica1:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.11 } }
  replica2:
    <<: *replica
    volumes: ["replica2:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.12 } }
  sentinel1:
    <<: *sentinel
    volumes: ["sentinel1:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.21 } }
  sentinel2:
    <<: *sentinel
    volumes: ["sentinel2:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.22 } }
  sentinel3:
    <<: *sentinel
    volumes: ["sentinel3:/var/lib/reberth"]
    networks: { default: { ipv4_address: 172.30.84.23 } }

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.84.0/24, ip_range: 172.30.84.128/25 }]

volumes:
  archive:
  redis:
  replica1:
  replica2:
  sentinel1:
  sentinel2:
  sentinel3:
  h1:
  h2:
  h3:
