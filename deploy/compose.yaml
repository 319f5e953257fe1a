# Three nodes to try out, with no login: docker compose -f deploy/compose.yaml up
# Untested: this has not been run on a container engine.
#
# From the host, Kafka is at localhost:19092, 29092 and 39092, and the console at
# http://localhost:18092. Other containers use winnow-1:9094 and so on.
name: winnow

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 2m

x-settings: &settings
  WINNOW_PROCESS_ROLES: broker,controller
  WINNOW_CONTROLLER_QUORUM_VOTERS: 1@winnow-1:9093,2@winnow-2:9093,3@winnow-3:9093
  WINNOW_CONTROLLER_LISTENER_NAMES: CONTROLLER
  WINNOW_CONTROLLER_LISTENER_ALLOW_UNAUTHENTICATED: "true"
  WINNOW_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:9094
  WINNOW_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
  WINNOW_INTER_BROKER_LISTENER_NAME: INTERNAL
  WINNOW_DEFAULT_REPLICATION_FACTOR: "3"
  WINNOW_MIN_INSYNC_REPLICAS: "2"

services:
  winnow-1:
    <<: *node
    environment:
      <<: *settings
      WINNOW_NODE_ID: "1"
      WINNOW_ADVERTISED_LISTENERS: HOST://localhost:19092,INTERNAL://winnow-1:9094
      WINNOW_HTTP_ADVERTISED_ADDRESS: localhost:18092
    ports: ["127.0.0.1:19092:9092", "127.0.0.1:18092:8092"]
    volumes: ["data-1:/var/lib/winnow"]
  winnow-2:
    <<: *node
    environment:
      <<: *settings
      WINNOW_NODE_ID: "2"
      WINNOW_ADVERTISED_LISTENERS: HOST://localhost:29092,INTERNAL://winnow-2:9094
      WINNOW_HTTP_ADVERTISED_ADDRESS: localhost:28092
    ports: ["127.0.0.1:29092:9092", "127.0.0.1:28092:8092"]
    volumes: ["data-2:/var/lib/winnow"]
  winnow-3:
    <<: *node
    environment:
      <<: *settings
      WINNOW_NODE_ID: "3"
      WINNOW_ADVERTISED_LISTENERS: HOST://localhost:39092,INTERNAL://winnow-3:9094
      WINNOW_HTTP_ADVERTISED_ADDRESS: localhost:38092
    ports: ["127.0.0.1:39092:9092", "127.0.0.1:38092:8092"]
    volumes: ["data-3:/var/lib/winnow"]

volumes:
  data-1:
  data-2:
  data-3:
