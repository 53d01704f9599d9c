"""The report's plots, as PNG."""

import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from handcore.skeleton import JOINT_NAMES
from handdata.walk import track_order
from handspan.evaluation.confidence import expected_and_real, kept_error
from handspan.evaluation.results import Result

_TRACKS, _FRAMES = 4, 300
_BINS = 10


def errors(results: Sequence[Result], names: Sequence[str]) -> bytes:
    """PCK curves and per-joint errors."""
    unit = results[0].scores.protocol.unit
    figure = Figure(figsize=(11.5, 4), layout="constrained")
    curves, joints = figure.subplots(1, 2, width_ratios=(2, 3))
    width = 0.8 / len(results)
    for at, (result, name) in enumerate(zip(results, names, strict=True)):
        curves.plot(result.scores.protocol.thresholds, result.scores.pck, label=" " + name.replace("$", r"\$"))
        joints.bar(np.arange(len(JOINT_NAMES)) - 0.4 + (at + 0.5) * width, result.scores.per_joint, width)
    curves.set(xlabel=f"Threshold ({unit})", ylabel="Share of joints within it", ylim=(0, 1.01))
    curves.legend(fontsize="small", loc="lower right")
    curves.grid(alpha=0.3)
    joints.set_xticks(range(len(JOINT_NAMES)), JOINT_NAMES, rotation=60, ha="right")
    joints.set(ylabel=f"Mean error ({unit})")
    return png_of(figure)


def gate_over_time(result: Result) -> bytes | None:
    """The error along the longest tracks, with a bar at each frame that ran the fine encoder."""
    tracks, samples = defaultdict(list), result.task.samples
    for at in track_order(samples) if result.predictions else ():
        if (track := samples[at].track) and result.predictions[at].fine is not None:
            tracks[track].append(at)
    if not (shown := sorted(tracks, key=lambda track: -len(tracks[track]))[:_TRACKS]):
        return None
    figure = Figure(figsize=(11.5, 0.5 + 1.5 * len(shown)), layout="constrained")
    for track, [axes] in zip(shown, figure.subplots(len(shown), squeeze=False), strict=True):
        places = tracks[track][:_FRAMES]
        frames = np.array([samples[at].frame for at in places])
        fine = frames[[bool(result.predictions[at].fine) for at in places]]
        axes.vlines(fine, 0, 1, "C1", transform=axes.get_xaxis_transform(), alpha=0.6, label="fine encoder")
        axes.plot(frames, result.scores.per_sample[places], ".-", label="error")
        axes.set_title(track, loc="left", fontsize="small", parse_math=False)
        axes.set(ylabel=result.scores.protocol.unit, ylim=(0, None))
    axes.set(xlabel="Frame")
    axes.legend(fontsize="small", loc="lower right", ncols=2)
    return png_of(figure)


def calibration(result: Result) -> bytes | None:
    """Real against expected error, and what dropping the least trusted joints leaves."""
    if (pairs := expected_and_real(result.predictions, result.task.samples)) is None:
        return None
    expected, real = pairs
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    bins, dropping = figure.subplots(1, 2)
    tenths = np.array_split(np.argsort(expected), min(_BINS, len(expected)))
    bins.plot(*([values[tenth].mean() for tenth in tenths] for values in pairs), "o-", label="tenths of the joints")
    bins.axline((0, 0), slope=1, color="grey", linestyle=":", label="calibrated")
    bins.set(xlabel="Expected error (mm)", ylabel="Real error (mm)")
    shares = np.linspace(0, 0.9, 19)
    for ranking, style, label in ((expected, "-", "by expected error"), (real, ":", "by real error, the limit")):
        dropping.plot(shares, [kept_error(ranking, real, share) for share in shares], style, label=label)
    dropping.set(xlabel="Share of joints dropped", ylabel="Error of the rest (mm)", ylim=(0, None))
    for axes in (bins, dropping):
        axes.legend(fontsize="small")
        axes.grid(alpha=0.3)
    return png_of(figure)


def png_of(figure: Figure, dpi: int = 130) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format="png", dpi=dpi)
    return out.getvalue()
