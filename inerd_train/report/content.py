"""Everything that a report says, before it is written as text, Markdown or a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median
from typing import Any

from inerd_train.report.analysis import RESAMPLES, Analysis, analyse, f1, paired_bootstrap
from inerd_train.report.figures import NONE, explained, figure, mean_figure, symbols
from inerd_train.report.finding import ReportedRun
from inerd_train.report.paper_tables import paper_tables
from inerd_train.report.pools import MERGED, Pool, Pools
from inerd_train.report.published import corpus_order
from inerd_train.report.ranking import Candidate, Rankings
from inerd_train.runs.grid import Cell, Figure, Grid, GridRow, markdown_grid, markdown_text, print_grid
from inerd_train.runs.predictions import KINDS
from inerd_train.runs.scores import remarks
from inerd_train.runtime.errors import InerdError

SHOWN_THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
MOST_CONFUSIONS = 12
MOST_POOLS_IN_DETAIL = 4
"""Above this, the terminal leaves per-type scores and errors to the files."""

PooledRun = tuple[Pool, ReportedRun]


@dataclass
class CorpusDetails:
    title: str
    pools: list[Pool]
    errors: Grid
    per_type: Grid
    thresholds: Grid


class Report:
    def __init__(self, title: str, runs: Sequence[ReportedRun]) -> None:
        self.title = title
        self.runs = runs
        self._pools = pools = Pools(runs)
        self.rankings = Rankings(pools)
        self.pools = pools.all
        self._problems = pools.notes
        self.analyses: dict[tuple[ReportedRun, str], Analysis] = {}
        by_split = defaultdict(list)
        for pool in sorted(self.pools, key=lambda pool: corpus_order(pool.corpus)):
            if pool.scored and pool.corpus != MERGED and self.rankings.in_detail(pool.scored[0][0]):
                by_split[f"{pool.corpus}, {pool.split}"].append(pool)
                self._analyse(pool)
        groups = {title: self._best_first(group) for title, group in by_split.items()}
        setups = Grid("Setups", ["model", "what sets it apart"], text_columns=2)
        setups.rows = [GridRow([setup.full_name, setup.details]) for setup in pools.setups if setup.details]
        self.gaps = self._gaps()
        tables = paper_tables(self.pools)
        for grid in tables[-1:]:
            repeated = {
                pool.corpus: count
                for pool in self.pools
                for _, s in pool.scored
                if (count := s.get("also_in_training"))
            }
            if repeated:
                counts = ", ".join(f"{count:,} of {corpus}" for corpus, count in repeated.items())
                grid.notes.append(f"Scored sentences that are also in the training data: {counts}.")
        if unplaced := sum(not run.config for run in runs):
            for grid in tables:
                grid.notes.append(f"Runs that have not started or cannot be read ({unplaced}) are only under Gaps.")
        grids = [*tables, setups, *self.rankings.grids(), self._differences(list(groups.values()))]
        self.tables = [grid for grid in grids if grid.rows]
        self.details = [
            CorpusDetails(
                title, group, self._errors(title, group), _per_type(title, group), self._thresholds(title, group)
            )
            for title, group in groups.items()
        ]
        shown = [(run, pool.corpus) for each in self.details for pool, run, _ in self.with_errors(each)]
        self.error_pages = {key: f"errors/{number}-{key[1]}.html" for number, key in enumerate(shown, 1)}
        self.run_list = self._run_list()

    def print(self) -> None:
        in_detail = sum(len(details.pools) for details in self.details) <= MOST_POOLS_IN_DETAIL
        for grid in self._grids(in_detail):
            print_grid(grid)

    def markdown(self) -> str:
        more = [each.thresholds for each in self.details]
        more += [self.confusion(*key) for key in self.error_pages]
        grids = self._grids(in_detail=True) + [grid for grid in more if grid.rows]
        return "\n".join([f"# {markdown_text(self.title)}\n", *map(markdown_grid, grids)])

    def with_errors(self, details: CorpusDetails) -> Iterator[tuple[Pool, ReportedRun, Analysis]]:
        """Each setup's first run, unless it made no error."""
        for pool in details.pools:
            run, _ = pool.scored[0]
            if (analysis := self.analyses.get((run, pool.corpus))) and analysis.examples:
                yield pool, run, analysis

    def _grids(self, in_detail: bool) -> list[Grid]:
        more = [*(grid for details in self.details for grid in (details.errors, details.per_type)), self.run_list]
        return [grid for grid in [*self.tables, *(more if in_detail else []), self.gaps] if grid.rows or grid.notes]

    def _analyse(self, pool: Pool) -> None:
        for run, scores in pool.scored:
            try:
                analysis = analyse(run.folder / "predictions" / f"{pool.corpus}.jsonl")
            except (InerdError, OSError) as error:
                self._problems.append(f"{run.name} has no errors or interval on {pool.corpus}: {error}")
                continue
            self.analyses[run, pool.corpus] = analysis
            if abs((recomputed := f1(analysis.counts.sum(0))) - scores["f1"]) > 0.01:
                self._problems.append(
                    f"{run.name}: metrics.json gives {scores['f1']:.2f} F1 on {pool.corpus}, but the predictions give "
                    f"{recomputed:.2f}. One of them was changed after the run."
                )

    def _gaps(self) -> Grid:
        grid = Grid("Gaps", ["run", "state", "cause"], text_columns=3, notes=self._problems)
        for run in self.runs:
            if run.state != "finished":
                cause = run.cause or ("a job is working on it" if run.state == "running" else "")
                progress = f" (last step: {run.steps[-1]['step']:,})" if run.steps else ""
                grid.rows.append(GridRow([run.name, Figure(run.state, alert=True), cause + progress]))
        return grid

    def _differences(self, groups: list[list[Pool]]) -> Grid:
        header = ["corpus", "run", "baseline", "F1", "baseline's", "difference", "95% interval"]
        grid = Grid("Differences", header, text_columns=3)
        grid.caption = (
            f"Paired bootstrap, {RESAMPLES:,} resamples of the sentences. "
            "It compares single runs, so it shows the luck of the sentences, not that of the seed."
        )
        for group in groups:
            # One seed stands for each setup, unless there is nothing but seeds to compare.
            entries = [(pool, run) for pool in group for run, _ in (pool.scored[:1] if group[1:] else pool.scored)]
            entries = [(pool, run) for pool, run in entries if (run, pool.corpus) in self.analyses]
            for number, pair in enumerate(self._comparisons(entries)):
                (pool, run), (_, baseline) = pair
                names = [each.name if group[1:] else f"{each.name}, seed {self._seed(one)}" for each, one in pair]
                cells = self._difference(self.analyses[baseline, pool.corpus], self.analyses[run, pool.corpus], pool)
                corpus = pool.corpus if pool.split == "test" else f"{pool.corpus}, {pool.split}"
                grid.rows.append(GridRow([corpus, *names, *cells], opens_section=number == 0))
        if self.rankings.all:
            grid.caption += " Ranked runs are compared with the best on validation."
        if any(isinstance(cell, Figure) and "*" in cell.tail for row in grid.rows for cell in row.cells):
            grid.notes.append("* the interval excludes zero.")
        return explained(grid)

    def _seed(self, run: ReportedRun) -> str:
        return " + ".join(map(str, dict.fromkeys(self._pools.seeds(run))))

    def _comparisons(self, entries: list[PooledRun]) -> Iterator[tuple[PooledRun, PooledRun]]:
        """Each run and its baselines: the best of its ranking, and the likest earlier run if that is not a rival."""
        best: dict[Any, PooledRun] = {}
        for number, (pool, run) in enumerate(entries):
            rivalry = self._rivalry(pool, run)
            if rivalry and (leader := best.setdefault(rivalry, (pool, run)))[1] is not run:
                yield (pool, run), leader
            if number:
                likest = max(entries[:number], key=lambda earlier: self._likeness(earlier, pool, run))
                if not rivalry or self._rivalry(*likest) != rivalry:
                    yield (pool, run), likest

    def _rivalry(self, pool: Pool, run: ReportedRun) -> tuple[Candidate, str] | None:
        """Equal for scores of one ranking's runs that were decoded alike."""
        candidate = self.rankings.of(run)
        return (candidate.ranking[0], pool.decoding) if candidate else None

    def _best_first(self, pools: list[Pool]) -> list[Pool]:
        """Rivals stand together where the first of them stood, in their ranking's order."""
        starts: dict[Any, int] = {}

        def order(pool: Pool) -> tuple[int, int]:
            run, _ = pool.scored[0]
            candidate = self.rankings.of(run)
            return starts.setdefault(self._rivalry(pool, run) or pool, len(starts)), candidate.place if candidate else 0

        return sorted(pools, key=order)

    def _likeness(self, other: PooledRun, pool: Pool, run: ReportedRun) -> tuple[bool, bool, bool]:
        """The first run with the same sentences, model and fine-tuning is the likest, or that with most of it."""
        earlier_pool, earlier = other
        return (
            self.analyses[earlier, pool.corpus].sentences == self.analyses[run, pool.corpus].sentences,
            earlier_pool.setup.origin == pool.setup.origin,
            ("finetune" in earlier_pool.setup.stages) == ("finetune" in pool.setup.stages),
        )

    @staticmethod
    def _difference(first: Analysis, second: Analysis, pool: Pool) -> list[Cell]:
        before, after = (float(f1(analysis.counts.sum(0))) for analysis in (first, second))
        scores = [mean_figure([after], symbols(pool.caveats)), mean_figure([before])]
        if first.sentences != second.sentences or not len(first.counts):
            return [*scores, NONE, "not the same sentences"]
        low, high = paired_bootstrap(first.counts, second.counts)
        return [
            *scores,
            Figure(f"{after - before:+.2f}", "" if low <= 0 <= high else " *"),
            f"{low:+.2f} to {high:+.2f}",
        ]

    def _errors(self, title: str, pools: list[Pool]) -> Grid:
        seen = [
            self.analyses[run, pool.corpus]
            for pool in pools
            for run in pool.runs
            if (run, pool.corpus) in self.analyses
        ]
        rare = {
            "invented": any(pool.decoding == "free" for pool in pools),
            "unreachable": any(each.kinds["unreachable"] for each in seen),
        }
        kinds = [kind for kind in KINDS if rare.get(kind, True)]
        grid = Grid(f"Errors by kind: {title}", ["model", "precision", "recall", "F1", *kinds])
        counts = [
            [self.analyses[run, pool.corpus].kinds for run, _ in pool.scored if (run, pool.corpus) in self.analyses]
            for pool in pools
        ]
        most = max((max(seed.values(), default=0) for seeds in counts for seed in seeds), default=0)
        for pool, seeds in zip(pools, counts, strict=True):
            cells: list[Cell] = [pool.name, *(figure(pool, metric) for metric in ("precision", "recall", "f1"))]
            for kind in kinds:
                values = [seed[kind] for seed in seeds]
                cells.append(_shaded(mean_figure(values, decimals=1 if values[1:] else 0), most) if values else NONE)
            grid.rows.append(GridRow(cells))
            grid.notes += remarks(f"{pool.name} on {pool.corpus}", pool.scored[0][1])
        return explained(grid)

    def _thresholds(self, title: str, pools: list[Pool]) -> Grid:
        """Each setup's first run."""
        grid = Grid(f"By threshold: {title}", ["model", "score", *map(str, SHOWN_THRESHOLDS)], text_columns=2)
        for pool in pools:
            if analysis := self.analyses.get((pool.scored[0][0], pool.corpus)):
                points = [point for point in analysis.by_threshold if point["threshold"] in SHOWN_THRESHOLDS]
                for name, score in ((pool.name, "precision"), ("", "recall"), ("", "f1")):
                    cells: list[Cell] = [name, score.replace("f1", "F1"), *(f"{point[score]:.2f}" for point in points)]
                    grid.rows.append(GridRow(cells, opens_section=bool(name)))
        return grid

    def confusion(self, run: ReportedRun, corpus: str) -> Grid:
        """As a list of the commonest pairs, which stays readable with many types."""
        table = self.analyses[run, corpus].confusion
        pairs = sorted((-n, gold, said) for gold, row in table.items() for said, n in row.items() if gold != said)
        grid = Grid(
            f"Confusions: {run.name}, {corpus}", ["gold", "predicted", "entities", "of that gold type"], text_columns=2
        )
        for count, gold, said in pairs[:MOST_CONFUSIONS]:
            grid.rows.append(GridRow([gold, said, f"{-count:,}", f"{-count / sum(table[gold].values()):.0%}"]))
        return grid

    def _run_list(self) -> Grid:
        header = ["run", "command", "model", "state", "seed", "steps", "training time", "tokens/s"]
        grid = Grid("Runs", header, text_columns=4)
        names = {run: pool.setup.name for pool in self.pools for run in pool.runs}
        for run in self.runs:
            cells: list[Cell] = [run.name, "", "", Figure(run.state, alert=run.state != "finished"), "", "", "", ""]
            if run.config:
                cells[1:3] = run.command, names.get(run, run.model["origin"])
                cells[4] = str(run.settings["seed"])
            if run.steps:
                speed = median(step["tokens_per_second"] for step in run.steps)
                last = run.steps[-1]
                cells[5:] = f"{last['step']:,}", str(timedelta(seconds=round(last["seconds"]))), f"{speed:,.0f}"
            grid.rows.append(GridRow(cells))
        return grid


def _shaded(cell: Figure, full: float) -> Figure:
    return cell._replace(shade=float(cell.number) / (full or 1))


def _per_type(title: str, pools: list[Pool]) -> Grid:
    """The first run gives the entity counts. A type that a run neither met nor predicted has no score there."""
    grid = Grid(f"F1 by type: {title}", ["type", "entities", *(pool.name for pool in pools)])
    support = {label: scores["support"] for label, scores in pools[0].scored[0][1]["per_type"].items()}
    labels = {label for pool in pools for _, scores in pool.scored for label in scores["per_type"]}
    for label in sorted(labels, key=lambda label: (-support.get(label, 0), label)):
        cells: list[Cell] = [label, f"{support.get(label, 0):,}"]
        for pool in pools:
            values = [scores["per_type"][label]["f1"] for _, scores in pool.scored if label in scores["per_type"]]
            cells.append(_shaded(mean_figure(values, symbols(pool.caveats)), 100) if values else NONE)
        grid.rows.append(GridRow(cells))
    return explained(grid)
