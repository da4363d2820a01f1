# A small fleet on one machine. See docs/deploy.md.
name: space-portal

x-image: &image
  image: space-portal
  pull_policy: never

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: space
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

x-settings: &settings
  <<: *s3-keys
  DATABASE_URL: postgresql://space:${POSTGRES_PASSWORD:?set it in .env}@postgres/space
  REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  SPACE_STORE_URL: s3://snapshots/portal?endpoint=http://s3:8333
  SPACE_PRIVATE_NETWORK: "1"
  SPACE_PUBLIC_URL: https://${SPACE_DOMAIN:?set it in .env}
  SPACE_PREVIEW_DOMAIN: ${SPACE_PREVIEW_DOMAIN:?set it in .env}
  SPACE_SECRETS_DIR: /secrets
  SPACE_TRUSTED_PROXIES: ${SUBNET:-172.30.77}.10
  SPACE_METRICS_TOKEN: ${SPACE_METRICS_TOKEN:-}

x-confined: &confined
  <<: *image
  environment: *settings
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-process: &process
  <<: *confined
  volumes: ["secrets:/secrets:ro", /tmp]
  depends_on:
    migrate: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 60s

x-portal: &portal
  <<: *process
  command: [serve, --host, 0.0.0.0, --port, "8000"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    start_period: 60s

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: space
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [private]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, space]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:8
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    networks: [private]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # Its other servers ask for no key, so only S3 listens beyond loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment: *s3-keys
    volumes: ["s3:/data"]
    networks: [private]
    restart: unless-stopped
    stop_grace_period: 60s

  bucket:
    <<: *confined
    entrypoint: [python, /make_bucket.py]
    volumes: ["./make_bucket.py:/make_bucket.py:ro"]
    networks: [private]
    depends_on: [s3]

  migrate:
    <<: *image
    # Building the base template takes root and mounts. The keys that it makes are for the portals' user.
    user: "0:0"
    privileged: true
    entrypoint: [tini, --, sh, -c, 'space "$$@" && chown -R 10001:10001 /secrets && chmod 700 /secrets', sh]
    command: [migrate]
    environment: *settings
    volumes: ["secrets:/secrets", "migrate:/var/lib/space-portal"]
    networks: [default, private]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
      bucket: {condition: service_completed_successfully}

  portal-1:
    <<: *portal
    networks:
      default: {ipv4_address: "${SUBNET:-172.30.77}.11"}
      private:

  portal-2:
    <<: *portal
    networks:
      default: {ipv4_address: "${SUBNET:-172.30.77}.12"}
      private:

  worker:
    <<: *process
    command: [worker]
    networks: [default, private]

  nginx:
    image: nginx:1
    command:
      - sh
      - -c
      - >-
        sed -e 's/10\.0\.0\./${SUBNET:-172.30.77}./' -e 's|/var/log/nginx/space-portal.log|/dev/stdout|'
        /space-portal.conf > /etc/nginx/conf.d/default.conf && exec nginx -g 'daemon off;'
    ports: ["443:443"]
    volumes: ["../nginx/space-portal.conf:/space-portal.conf:ro", "./tls:/etc/space-portal/tls:ro"]
    networks:
      default:
        ipv4_address: ${SUBNET:-172.30.77}.10
        aliases: ["${SPACE_DOMAIN:?set it in .env}"]
    restart: unless-stopped

  node:
    <<: *image
    profiles: [node]
    user: "0:0"
    privileged: true
    command: [node]
    environment:
      SPACE_JOIN_URL: https://${SPACE_DOMAIN:?set it in .env}
      SPACE_JOIN_TOKEN: ${SPACE_JOIN_TOKEN:-}
    volumes: ["node:/var/lib/space-portal", /tmp]
    depends_on: [nginx]
    restart: unless-stopped
    stop_grace_period: 90s

networks:
  default:
    ipam:
      config:
        - subnet: ${SUBNET:-172.30.77}.0/24
          ip_range: ${SUBNET:-172.30.77}.128/25
  # The services and the portals' relay ports.
  private:
    internal: true

volumes:
  migrate:
  node:
  postgres:
  s3:
  secrets:
