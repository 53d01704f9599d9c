import yaml

from helpers import ROOT


def test_the_cluster_file_fits_rays_schema_and_opens_no_port():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert not config["docker"]["pull_before_run"]  # a restarted head would pull with an expired login
    assert "ENV NVIDIA_VISIBLE_DEVICES=all" in (ROOT / "infra/Dockerfile").read_text()
    template = (ROOT / "infra/aws.yaml").read_text()
    for node in config["available_node_types"].values():
        assert f"InstanceProfileName: {node['node_config']['IamInstanceProfile']['Name']}," in template


def test_the_serve_config_is_valid_and_on_loopback():
    from ray._common.utils import import_attr
    from ray.serve.schema import ServeDeploySchema

    from handspan.serving.app import Options

    config = ServeDeploySchema.model_validate(yaml.safe_load((ROOT / "infra/serve.yaml").read_text()))
    [application] = config.applications
    assert config.http_options.host == "127.0.0.1"
    assert import_attr(application.import_path)(Options(**application.args))
