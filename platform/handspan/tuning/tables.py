"""A campaign's results as HTML, Markdown, CSV, LaTeX and a plot."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from handdata.protocols import as_cost
from handspan.config.campaign import Campaign
from handspan.evaluation.charts import png_of
from handspan.evaluation.tables import Cell, Spread, Table, html_page
from handspan.evaluation.titles import TITLES
from handspan.tuning.trials import Trial

_SCORES = ("mpjpe_mm", "coarse_mpjpe_mm", "pa_mpjpe_mm", "auc", "accel_mm", "occluded_mpjpe_mm", "compute_share")


def table_of(campaign: Campaign, trials: Sequence[Trial]) -> Table:
    names = dict.fromkeys([campaign.spec.objective, *_SCORES])
    shown = [name for name in names if any(name in trial.metrics for trial in trials)]
    titles = [TITLES.get(name, name) for name in shown]

    def scores(these: Sequence[Trial]) -> list[Cell]:
        return [Spread.of([trial.metrics[name] for trial in these if name in trial.metrics]) for name in shown]

    if campaign.searches:
        keys = list(campaign.spec.space)
        rows: list[list[Cell]] = [
            [t.number, t.status, t.history[-1][0] if t.history else 0, *map(t.params.get, keys), *scores([t])]
            for t in trials
        ]
        return Table(["Trial", "Status", "Steps", *keys, *titles], rows)
    published, rows = campaign.spec.published, []
    for variant in campaign.spec.variants:
        runs = [trial for trial in trials if trial.variant == variant]
        done = [trial for trial in runs if trial.status == "finished"]
        count = len(done) if len(done) == len(runs) else f"{len(done)} of {len(runs)}"
        rows.append([variant, count, *scores(done), *([published.values.get(variant)] if published else [])])
    return Table(["Variant", "Seeds", *titles, *([f"Published: {published.title}"] if published else [])], rows)


def plot_of(campaign: Campaign, trials: Sequence[Trial]) -> bytes:
    """A search's learning curves; an ablation's seeds, means and deviations."""
    objective = campaign.spec.objective
    figure = Figure(
        figsize=(7, 4 if campaign.searches else 1.4 + 0.4 * len(campaign.spec.variants)), layout="constrained"
    )
    axes = figure.subplots()
    if campaign.searches:
        for trial in (trial for trial in trials if trial.history):
            steps, costs = zip(*trial.history, strict=True)
            style = "o-" if trial.status == "finished" else "x:"
            axes.plot(
                steps, [as_cost(objective, cost) for cost in costs], style, label=f"{trial.number} {trial.status}"
            )
        axes.set(xlabel="Step", ylabel=TITLES.get(objective, objective))
        axes.legend(fontsize="small", ncols=2)
    else:
        for row, variant in enumerate(campaign.spec.variants):
            values = [t.metrics[objective] for t in trials if t.variant == variant and t.status == "finished"]
            if spread := Spread.of(values):
                axes.errorbar(spread.mean, row, xerr=spread.deviation, fmt="o", color="C0", capsize=4)
                axes.plot(values, [row + 0.2] * len(values), "|", color="grey")
        axes.set_yticks(range(len(campaign.spec.variants)), list(campaign.spec.variants), parse_math=False)
        axes.set(xlabel=f"{TITLES.get(objective, objective)}: mean, standard deviation and each seed")
        axes.invert_yaxis()
    return _png(figure)


def compute_plot_of(campaign: Campaign, trials: Sequence[Trial]) -> bytes:
    """Each trial's error against its compute, named by its variant or number."""
    objective, figure = campaign.spec.objective, Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for trial in trials:
        point = (trial.metrics["compute_share"], trial.metrics[objective])
        axes.plot(*point, "o", color="C0")
        name = trial.variant or str(trial.number)
        axes.annotate(name, point, (5, 5), textcoords="offset points", fontsize="small", parse_math=False)
    axes.margins(0.1)
    axes.set(xlabel="Share of the always-fine compute", ylabel=TITLES.get(objective, objective), xlim=(0, None))
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.axes[0].grid(alpha=0.3)
    return png_of(figure, dpi=150)


def result_files(campaign: Campaign, trials: Sequence[Trial]) -> dict[str, bytes]:
    table = table_of(campaign, trials)
    texts = {"table.md": table.markdown(), "table.csv": table.csv(), "table.tex": table.latex()}
    texts["table.html"] = html_page(campaign.name, [table.html()])
    files = {name: text.encode() for name, text in texts.items()} | {"plot.png": plot_of(campaign, trials)}
    gated = [trial for trial in trials if trial.status == "finished" and "compute_share" in trial.metrics]
    return files | ({"compute.png": compute_plot_of(campaign, gated)} if gated else {})
