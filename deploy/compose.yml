# Two workers on one PostgreSQL. Set the three variables, run `docker compose up`, and open http://127.0.0.1:8081.
x-worker: &worker
  build: ..
  command: [scan, --listen, "0.0.0.0:8080"]
  environment:
    CHAINTAP_RPC: ${CHAINTAP_RPC:?the URLs of the nodes, with commas between them}
    CHAINTAP_API_TOKEN: ${CHAINTAP_API_TOKEN:?a long random text}
    CHAINTAP_STORE: postgres://chaintap@postgres/chaintap
    PGPASSWORD: ${POSTGRES_PASSWORD:?a password for the database}
  depends_on:
    postgres: { condition: service_healthy }
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: chaintap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, chaintap]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
  worker-1:
    <<: *worker
    hostname: worker-1
    ports: ["127.0.0.1:8081:8080"]
  worker-2:
    <<: *worker
    hostname: worker-2
    ports: ["127.0.0.1:8082:8080"]

volumes:
  postgres:
