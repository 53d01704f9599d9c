# One image for the head, the workers and MLflow. From the checkout:  docker build -f infra/Dockerfile -t handspan .
# torch's wheels bring their own CUDA libraries, so a GPU host needs only its driver and NVIDIA's container toolkit.
FROM python:3.11-slim-bookworm

# Ray's cluster launcher needs ssh, rsync and ps inside the container.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl openssh-client procps rsync \
    && rm -rf /var/lib/apt/lists/*

# Without these, NVIDIA's runtime gives the container no GPU.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off \
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= HF_HUB_DISABLE_TELEMETRY=1

WORKDIR /opt/handspan
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE ./
COPY models models
COPY platform platform
RUN pip install --no-cache-dir --constraint constraints.txt ".[postgres]"
COPY pipelines pipelines
COPY infra infra
