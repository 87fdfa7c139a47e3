# Several replicas behind a proxy, on http://127.0.0.1:8000. Any replica takes any request.
#   REPLICAS=3 docker compose -f docker/compose.replicas.yml up --build
name: elmstream

services:
  proxy:
    image: nginx:1.28-alpine
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    ports:
      - "127.0.0.1:${ELMSTREAM_PORT:-8000}:8000"
    depends_on:
      elmstream:
        condition: service_healthy
    restart: unless-stopped

  elmstream:
    extends:
      file: ../docker-compose.yml
      service: elmstream
    ports: !reset []
    deploy:
      replicas: ${REPLICAS:-3}

  redis:
    extends:
      file: ../docker-compose.yml
      service: redis

volumes:
  redis-data:
