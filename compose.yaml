x-evalhub: &evalhub
  build: .
  restart: unless-stopped
  init: true
  depends_on: [postgres, redis]
  environment:
    DATABASE_URL: postgresql://evalhub:${POSTGRES_PASSWORD:?}@postgres/evalhub
    CELERY_BROKER_URL: redis://redis
    EVALHUB_SECRET_KEY: ${EVALHUB_SECRET_KEY:?}
    EVALHUB_URL: ${EVALHUB_URL:-}

services:
  web:
    <<: *evalhub
    command: [evalhub, serve, --host, 0.0.0.0, --no-worker]
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *evalhub
    command: [evalhub, worker]
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: evalhub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
  redis:
    image: redis:7
    restart: unless-stopped

volumes:
  postgres:
