# Handspan on AWS: a CPU head with MLflow, and spot GPU workers that come and go. docs/operate/aws.md fills in
# ACCOUNT and TAG. Ray's security group admits SSH from outside, and nothing else.
cluster_name: handspan
auth_mode: token
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  availability_zone: us-east-1a # gradients then cross no zone, which is slower and is billed
  cache_stopped_nodes: true # `ray down` stops the head and keeps its disk

auth:
  ssh_user: ubuntu

docker:
  image: ACCOUNT.dkr.ecr.us-east-1.amazonaws.com/handspan:TAG
  container_name: handspan
  # Ray would pull on a restarted head before it logs in, and ECR's logins last 12 hours. It still pulls a missing tag.
  pull_before_run: false
  run_options:
    - --ulimit nofile=65536:65536
    - --env HANDSPAN_STORAGE=s3://handspan-ACCOUNT/store
    - --env AWS_DEFAULT_REGION=us-east-1
  head_run_options:
    - --volume /home/ubuntu/handspan:/data

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m7i.2xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      IamInstanceProfile: {Name: handspan-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}}]
  gpu:
    max_workers: 8
    resources: {}
    node_config: &worker
      InstanceType: g6.4xlarge # one L4, and 16 cores to decode for it
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      IamInstanceProfile: {Name: handspan-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}]
  four-gpus: # their gradients stay on one machine
    max_workers: 2
    resources: {}
    node_config: {<<: *worker, InstanceType: g6.12xlarge}
  cpu: # so that work without a GPU does not rent one
    max_workers: 4
    resources: {}
    node_config: {<<: *worker, InstanceType: c7i.4xlarge}

initialization_commands:
  - >-
    aws ecr get-login-password --region us-east-1 |
    docker login --username AWS --password-stdin ACCOUNT.dkr.ecr.us-east-1.amazonaws.com
cluster_synced_files: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# Ray starts in the image's checkout, so that a job needs no working folder.
head_start_ray_commands:
  - ray stop
  - /opt/handspan/infra/start-mlflow
  - >-
    cd /opt/handspan && MLFLOW_TRACKING_URI=http://$(hostname -I | cut -d' ' -f1):5000
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd /opt/handspan && MLFLOW_TRACKING_URI=http://$RAY_HEAD_IP:5000 ray start --address=$RAY_HEAD_IP:6379
