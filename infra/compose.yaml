# MLflow on PostgreSQL, and an S3 server with the bucket `handspan`, for a cluster of your own machines.
# The secrets go in infra/.env; see docs/operate/cluster.md. Ports open on loopback unless LISTEN names another address.
name: handspan

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it in infra/.env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in infra/.env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 3s
      retries: 40

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -s3.port.iceberg=0 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3-keys
    ports: ["${LISTEN:-127.0.0.1}:8333:8333"]
    volumes: [s3:/data]

  bucket:
    build: &image {context: .., dockerfile: infra/Dockerfile}
    restart: on-failure
    depends_on: [s3]
    environment: &s3-client
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
    command:
      - python
      - -c
      - import boto3; s3 = boto3.client("s3"); s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="handspan")

  mlflow:
    build: *image
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    environment:
      <<: *s3-client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
      # MLflow refuses other names, and its page's requests from any origin but localhost.
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:5000,127.0.0.1:5000,${LISTEN:-127.0.0.1}:5000,${MLFLOW_HOST:-localhost}:5000
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${LISTEN:-127.0.0.1}:5000,http://${MLFLOW_HOST:-localhost}:5000
    command: mlflow server --host 0.0.0.0 --no-serve-artifacts --default-artifact-root s3://handspan/mlflow/artifacts
    ports: ["${LISTEN:-127.0.0.1}:5000:5000"]

volumes:
  postgres:
  s3:
