# Opens Redis, with TLS, to runners on other machines. They sign in as `runner`: see docs/operator/compose.md.

services:
  redis:
    environment:
      TLS_OPTIONS: >-
        --tls-port 6380 --tls-auth-clients no
        --tls-cert-file /run/secrets/redis_certificate --tls-key-file /run/secrets/redis_key
    secrets: [redis_certificate, redis_key]
    ports: ["${REDIS_TLS_ADDRESS:?set it in .env, such as 10.0.0.5:6380}:6380"]

secrets:
  redis_certificate:
    file: ${REDIS_CERTIFICATE_FILE:?set it in .env}
  redis_key:
    file: ${REDIS_KEY_FILE:?set it in .env}
