"""`handspan label`: footage is cut into tasks, labelled here or on Ray Data, and ingested."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from handcore.agreement import Agreement
from handcore.calibration import Calibration
from handcore.predictor import Predictor
from handdata.items import Item, Origin, Skip
from handspan import cluster
from handspan.env.console import progress, say
from handspan.env.settings import Settings
from handspan.export.runtimes import for_workers
from handspan.inference.bulk import is_for_ray
from handspan.labelling.novelty import Kept
from handspan.labelling.work import DUPLICATE, Found, Photos, Stretch, Work
from handspan.media.footage import Recording, recording_of
from handspan.media.inputs import MediaSource
from handspan.store.datasets import Dataset, Store
from handspan.store.ingest import Mapper, ingest, on_ray

STRETCH_MOMENTS = 120
_PHOTOS = 32  # in a task

Task = Stretch | Photos


def stretches_of(recording: Recording, sync: bool = False) -> list[Task]:
    """A video that has no index to seek by is one stretch."""
    seekable = all(one.seekable for one in recording.footage)
    starts = range(0, max(recording.length * seekable, 1), STRETCH_MOMENTS)
    return [Stretch(recording, first, stop, sync) for first, stop in zip(starts, (*starts[1:], None), strict=True)]


def tasks_for_one_camera(sources: Sequence[MediaSource], lens: Calibration | None) -> list[Task]:
    lens = lens and Calibration(lens.name, lens.camera, lens.size)
    videos = [recording_of(source.name, [[source]], [lens]) for source in sources if source.video]
    photos = [source for source in sources if not source.video]
    tasks = [task for recording in videos for task in stretches_of(recording)]
    return tasks + [Photos(photos[at : at + _PHOTOS], lens) for at in range(0, len(photos), _PHOTOS)]


def label(
    predictor: Predictor,
    tasks: Sequence[Task],
    origin: Origin,
    settings: Settings,
    name: str,
    split: str | None = None,
    max_hands: int = 2,
) -> Dataset:
    """Tasks run on this node, since ingest reads the frames that they keep from its disk."""
    labeller = predictor.lineage.labeller(predictor.name)
    terms = "; ".join(predictor.lineage.licences) or "not stated"
    origin = replace(origin, labelled_by=labeller, labeller_licence=terms)
    pictures = sum(map(_pictures_in, tasks))
    with ExitStack() as stack:
        spool = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="handspan-label-")))
        work = Work(predictor, labeller, max_hands, spool)
        found: Iterable[Found] = map(work, tasks)
        mapper: Mapper = map
        if len(tasks) > 1 and is_for_ray(pictures, settings):
            stack.enter_context(cluster.connected(settings))
            predictor, to_gpu = for_workers(predictor, cluster.uses_gpus(settings.device, on_this_node=True))
            found = cluster.ordered_map(replace(work, predictor=predictor), tasks, on_this_node=True, to_gpu=to_gpu)
            mapper = on_ray(settings)
        return ingest(_items(tasks, found, name, pictures), origin, Store(settings.storage), name, mapper, split)


def _pictures_in(task: Task) -> int:
    if isinstance(task, Photos):
        return len(task.sources)
    return ((task.stop or task.recording.length) - task.first) * len(task.recording.cameras)


def _items(tasks: Sequence[Task], results: Iterable[Found], name: str, pictures: int) -> Iterator[Item | Skip]:
    """Without the near-duplicates that lie in different tasks. A rig's faults are said when it ends."""
    kept, agreement, done = Kept(), Agreement(), 0
    with progress(f"label {name}", pictures or None) as bar:
        for task, found in zip(tasks, results, strict=True):
            yield from found.skips
            for item, look in found.items:
                if look in kept:
                    yield Skip(DUPLICATE, item.sample.source)
                else:
                    kept.add(look)
                    yield item
            agreement.merge(found.agreement)
            if isinstance(task, Stretch) and task.stop is None:
                for fault in agreement.faults([one.name for one in task.recording.cameras]):
                    say(f"{task.recording.name}: {fault}")
                agreement = Agreement()
            bar.update(done := done + _pictures_in(task))
