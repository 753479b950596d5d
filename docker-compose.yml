# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" >> .env
# docker compose up --detach --wait
# docker compose exec api casebook keys create TENANT
name: casebook

x-casebook: &casebook
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DATABASE_URL: postgresql://casebook@postgres:5432/casebook
    # Kept out of the URL, where it would need escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env to a long random value}
    REDIS_URL: redis://redis:6379/0
    # If this is empty, the API and the workers share a key file in the `home` volume.
    CASEBOOK_SECRET_KEY: ${CASEBOOK_SECRET_KEY:-}
    CASEBOOK_ALLOWED_LLM_HOSTS: ${CASEBOOK_ALLOWED_LLM_HOSTS:-}
    CASEBOOK_ENDPOINTS: ${CASEBOOK_ENDPOINTS:-}
    CASEBOOK_QUOTAS: ${CASEBOOK_QUOTAS:-}
    CASEBOOK_SHUTDOWN_SECONDS: 130
  volumes:
    - home:/var/lib/casebook
    - models:/var/cache/models
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  api:
    <<: *casebook
    command: casebook serve --host 0.0.0.0 --port 8000
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:8000/readyz", trust_env=False).raise_for_status()
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *casebook
    command: casebook worker
    # Longer than a call's default timeout, so that replies in flight are stored.
    stop_grace_period: 150s
    healthcheck:
      test: [CMD, casebook, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: casebook
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, since the server that runs during first set-up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=casebook]
      interval: 5s
      start_period: 30s

  redis:
    image: redis:7
    restart: unless-stopped
    command: redis-server --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  home:
  models:
  postgres:
  redis:
