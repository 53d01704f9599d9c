"""Whole pictures, with no box given: the hands that a model finds, and how they compare with the labelled ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handcore.errors import InputError
from handcore.hand import Hand
from handcore.predictor import Predictor
from handcore.tracker import MOST_HANDS
from handdata.answers import Answers
from handdata.protocols import Scores, score_answers
from handdata.walk import track_order
from handspan.env.console import progress
from handspan.evaluation.tasks import Task
from handspan.store.pictures import Pictures

_ASSUMED_FPS = 30.0


def hands_found(predictor: Predictor, task: Task) -> list[list[Hand]]:
    """In each of the task's pictures. Those of a video go through a tracker, in order, as in `predict`."""
    if not predictor.detector:
        raise InputError(
            f"{predictor.name} has no finder, which whole pictures need. "
            "Give it one with `handspan attach MODEL --finder builtin`."
        )
    pictures, found = Pictures(task.dataset), dict[int, list[Hand]]()
    with progress(f"predict {task.dataset}", len(task.pictures)) as bar:
        for clip in _clips(task):
            first = task.samples[task.pictures[clip[0]][0]]
            most = min(max(2, *(len(task.pictures[number]) for number in clip)), MOST_HANDS)
            tracker = predictor.tracker(max_hands=most, intrinsics=first.camera) if len(clip) > 1 else None
            for number in clip:
                sample = task.samples[task.pictures[number][0]]
                if (image := pictures.whole(task.pictures[number])) is None:
                    raise InputError(
                        f"{task.dataset} holds only the part of {sample.source} round its hand. Whole pictures are "
                        "kept in val and test: ingest it again, with --split test if it has neither."
                    )
                if tracker:
                    time_s = sample.frame / (sample.fps or _ASSUMED_FPS) if sample.time_s is None else sample.time_s
                    found[number] = tracker.update(image, time_s)
                else:
                    found[number] = predictor.predict(image, intrinsics=sample.camera)
                bar.update(len(found))
    return [found[number] for number in range(len(found))]


def _clips(task: Task) -> list[list[int]]:
    """The pictures' numbers in lots that share tracks, each in order of frames. A still is alone in its lot."""
    from scipy.cluster.hierarchy import DisjointSet

    lots = DisjointSet(range(len(task.pictures)))
    firsts: dict[str, int] = {}
    for number, places in enumerate(task.pictures):
        for track in filter(None, (task.samples[at].track for at in places)):
            lots.merge(firsts.setdefault(track, number), number)
    return [sorted(lot, key=lambda number: task.samples[task.pictures[number][0]].frame) for lot in lots.subsets()]


def score_whole(task: Task, answers: Answers, hands_per_picture: Sequence[int]) -> Scores:
    """`answers` has the hand that found each row's box, if one did."""
    boxes = np.array([sample.has_hand for sample in task.samples])
    found = ~np.isnan(answers.joints_px).all(axis=(1, 2))
    false, switched = np.full((2, len(boxes)), np.nan)
    for places, hands in zip(task.pictures, hands_per_picture, strict=True):
        false[places[0]] = hands - found[places].sum()
    identities: dict[str, str] = {}
    for at in track_order(task.samples):
        if (track := task.samples[at].track) and (identity := answers.track_id[at]):
            switched[at] = identities.get(track, identity) != identity
            identities[track] = identity
    detection = {"found": np.where(boxes, found, np.nan), "false_per_picture": false, "switch_rate": switched}
    return replace(
        score_answers(answers, task.samples, task.protocol),
        counted=boxes,
        missed=boxes & ~found,
        detection={name: term[:, None] for name, term in detection.items()},
    )
