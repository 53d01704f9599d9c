# For a standing cluster with Handspan installed on every node:  serve deploy infra/serve.yaml
# HANDSPAN_STORAGE, MLFLOW_TRACKING_URI and HANDSPAN_TOKEN come from the environment that `ray start` had.
proxy_location: EveryNode
http_options:
  host: 127.0.0.1 # on any other address, requests are refused until HANDSPAN_TOKEN is set
  port: 8000 # set no request_timeout_s: it would end streams, and Handspan times requests itself
logging_config:
  enable_access_log: false
applications:
  - name: handspan
    import_path: handspan.serving.app:from_config
    args:
      model: models:/scat-small@champion
      min_replicas: 1
      max_replicas: 4
      cpus: 2
      gpus: 0 # the share of a GPU for each replica
      queue: 32
