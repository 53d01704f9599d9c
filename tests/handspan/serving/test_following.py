"""A replica that follows an alias, without Ray."""

import asyncio
from dataclasses import replace

import puppets
from handspan.serving.bundles import Bundle
from handspan.serving.following import Follower
from handspan.serving.service import Service


def test_a_version_that_failed_to_load_is_tried_again_after_a_wait():
    service, tries = Service(replace(puppets.predictor(), name="old"), "alias"), []

    async def poll(has, _):
        return None if has == "new" else Bundle("new", {}), None

    async def load(bundle):
        tries.append(bundle.name)
        if len(tries) == 1:
            raise OSError("no room")
        return replace(service.predictor, name=bundle.name)

    def after_two_looks():
        for _ in range(2):
            asyncio.run(follower.look())
        return service.predictor.name, service.problem, len(tries)

    follower = Follower(service, poll, load)
    assert after_two_looks() == ("old", "new failed to load: no room", 1)
    follower.failure = replace(follower.failure, retry_at=0)
    assert after_two_looks() == ("new", None, 2)
