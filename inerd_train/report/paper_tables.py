"""The paper's four tables, filled from runs, then the zero-shot benchmark and the scores that fit none of those."""

from collections import defaultdict
from collections.abc import Sequence

from inerd_train.corpora.built_in import ASSORTED
from inerd_train.corpora.catalogue import ZERO_SHOT
from inerd_train.corpora.open_types import OPEN_CORPORA
from inerd_train.report import published
from inerd_train.report.figures import NONE, SYMBOLS, UNTRAINED, cited, explained, figure, model_size
from inerd_train.report.pools import MERGED, Pool, describe
from inerd_train.report.zero_shot import zero_shot_rows, zero_shot_table
from inerd_train.runs.grid import Cell, Grid, GridRow
from inerd_train.runs.scores import SCORES

_METRICS = {"f1": "F1", "set_f1": "set F1"}
_APPROACHES = {
    (True, "informed"): "iNERD",
    (True, "free"): "without informed decoding",
    (False, "informed"): "without coarse-tuning",
    (False, "free"): "without both",
}
_BESIDE_SET_F1 = "The paper scores sets of strings, so its figures compare with set F1."


def paper_tables(pools: Sequence[Pool]) -> list[Grid]:
    """Those of the tables that the runs have something for."""
    merged = [pool for pool in pools if pool.corpus == MERGED]
    tests = [pool for pool in pools if pool.split == "test"]
    informed = [pool for pool in tests if pool.decoding == "informed"]
    coarse = [pool for pool in informed if set(pool.setup.stages) == {"coarse-tune"} and _fits_the_paper(pool)]
    fine = [pool for pool in informed if any(run.command == "finetune" for run in pool.runs)]
    ablations = _ablations(tests)
    zero_shot = zero_shot_rows(informed)
    placed = {*merged, *coarse, *fine}.union(*ablations, *(row.values() for row in zero_shot))
    grids = [
        _coarse_tuning(merged),
        _by_corpus("Table 2. Test scores after coarse-tuning", coarse, published.TABLE_2, {}),
        _by_corpus("Table 3. Test scores after fine-tuning", fine, published.TABLE_3, published.ENCODERS),
        _ablation(ablations),
        zero_shot_table(zero_shot),
        _others([pool for pool in pools if pool not in placed]),
    ]
    return [explained(grid) for grid in grids if grid.rows]


def _fits_the_paper(pool: Pool) -> bool:
    """The paper's corpora and users' own do. The other built-in ones serve to train and test for new types."""
    return pool.corpus not in (*ZERO_SHOT, *OPEN_CORPORA, ASSORTED)


def _coarse_tuning(pools: list[Pool]) -> Grid:
    header = ["model", "size", "corpora", "LoRA", "decoding", *_METRICS.values(), "paper"]
    grid = Grid("Table 1. Coarse-tuning", header, text_columns=5)
    grid.caption = "The best micro-F1 on the merged validation splits."
    rest = dict(published.TABLE_1)
    for pool in pools:
        run = pool.runs[0]
        corpora = published.corpora_name(run.config["data"])
        key = (published.paper_model(pool.setup.origin) or "", corpora)
        rest.pop(key, None)
        name = pool.setup.model if pool.setup.variant == f"coarse-tune on {corpora}" else pool.setup.name
        setup = [
            name,
            model_size(run.model["parameters"]),
            corpora,
            "yes" if run.settings["lora"] else "no",
            pool.decoding,
        ]
        papers = cited(published.TABLE_1[key][2]) if key in published.TABLE_1 else NONE
        grid.rows.append(GridRow([*setup, *(figure(pool, metric) for metric in _METRICS), papers]))
    if any(corpus in published.CORPORA for pool in pools for corpus in pool.runs[0].config["data"]):
        grid.caption += f" {_BESIDE_SET_F1}"
        for number, ((model, corpora), (size, lora, f1)) in enumerate(rest.items()):
            cells: list[Cell] = [f"paper: {model}", size, corpora, "yes" if lora else "no", "free", "", "", cited(f1)]
            grid.rows.append(GridRow(cells, quiet=True, opens_section=number == 0))
    else:
        grid.header.pop()
        for row in grid.rows:
            row.cells.pop()
    return grid


def _by_corpus(
    title: str, pools: list[Pool], paper: dict[str, dict[str, float]], encoders: dict[str, dict[str, float]]
) -> Grid:
    corpora = sorted({pool.corpus for pool in pools}, key=published.corpus_order)
    grid = Grid(title, ["model", "score", *corpora], text_columns=2)

    def cite(name: str, metric: str, figures: dict[str, float], opens_section: bool = False) -> bool:
        if not any(corpus in figures for corpus in corpora):
            return False
        # The encoders were scored on the usual OntoNotes split, the paper's models on v12.
        tails = {"ontonotes5": f" {SYMBOLS['v12']}"} if name in encoders else {}
        cells = [cited(figures.get(corpus), tails.get(corpus, "")) for corpus in corpora]
        grid.rows.append(GridRow([name, metric, *cells], quiet=True, opens_section=opens_section))
        return True

    def own(pool: Pool | None, metric: str) -> Cell:
        unlike_the_papers = pool and pool.corpus in published.CORPORA and not pool.trained_on
        return figure(pool, metric, UNTRAINED if unlike_the_papers else "")

    rows: dict[int, dict[str, Pool]] = defaultdict(dict)
    for pool in pools:
        rows[id(pool.setup)][pool.corpus] = pool
    stages_differ = len({pool.setup.stages for pool in pools}) > 1
    rest = dict(paper)
    for row in rows.values():
        setup = next(iter(row.values())).setup
        name = setup.full_name if stages_differ else setup.name
        for first, (metric, metric_name) in zip((True, False), _METRICS.items(), strict=True):
            cells = [own(row.get(corpus), metric) for corpus in corpora]
            grid.rows.append(GridRow([name if first else "", metric_name, *cells], opens_section=first))
        if (model := published.paper_model(setup.origin)) in rest:
            cite(f"paper: {model}", "set F1", rest.pop(model))
    for prefix, metric, table in ("paper: ", "set F1", rest), ("", "F1", encoders):
        started = False
        for model, figures in table.items():
            started |= cite(prefix + model, metric, figures, opens_section=not started)
    if any(row.quiet for row in grid.rows):
        grid.caption = _BESIDE_SET_F1 + (" The encoders are those that it cites." if encoders else "")
    return grid


def _approach(pool: Pool) -> tuple[bool, str]:
    return "coarse-tune" in pool.setup.stages, pool.decoding


def _ablations(pools: list[Pool]) -> list[list[Pool]]:
    """The pools of each model and corpus where the grammar or the coarse-tuning was taken away."""
    groups = defaultdict(list)
    for pool in sorted(pools, key=lambda pool: published.corpus_order(pool.corpus)):
        groups[pool.corpus, pool.setup.origin].append(pool)
    return [
        group
        for group in groups.values()
        if any(pool.decoding == "free" for pool in group)
        or (
            _fits_the_paper(group[0])
            and len({(_approach(pool), "finetune" in pool.setup.stages) for pool in group})
            > len({"finetune" in pool.setup.stages for pool in group})
        )
    ]


def _ablation(groups: list[list[Pool]]) -> Grid:
    cites = any(group[0].corpus in published.TABLE_4 for group in groups)
    columns = ["set F1", "paper"] if cites else ["set F1"]
    header = ["corpus", "model", "approach", "before: F1", *columns, "after: F1", *columns]
    grid = Grid("Table 4. Ablation", header, text_columns=3)
    grid.caption = "Test scores before and after fine-tuning."
    if cites:
        grid.caption += " The paper's figures are Llama-7b's, and compare with set F1."
    for group in groups:
        corpus, model = group[0].corpus, group[0].setup.model
        for approach, name in _APPROACHES.items():
            papers = published.TABLE_4.get(corpus, {}).get(approach, (None, None))
            for difference, pair in _ablation_rows(group, approach):
                first = approach == (True, "informed")
                cells: list[Cell] = [corpus if first else "", model if first else ""]
                cells.append(f"{name} ({difference})" if difference else name)
                for pool, value in zip(pair, papers, strict=True):
                    cells += [figure(pool, metric) for metric in _METRICS] + [cited(value)] * cites
                grid.rows.append(GridRow(cells, opens_section=first))
    return grid


def _ablation_rows(group: list[Pool], approach: tuple[bool, str]) -> list[tuple[str, list[Pool | None]]]:
    """Pair the pools before and after fine-tuning. Where more changed than the approach, the row says what."""
    values = defaultdict(set)
    for pool in group:
        for key, value in pool.setup.traits.items():
            values[key].add(value)
    differing = [key for key in values if len(values[key]) > 1]
    rows: list[tuple[str, list[Pool | None]]] = []
    for pool in group:
        if _approach(pool) != approach:
            continue
        difference, side = describe(pool.setup.traits, differing), "finetune" in pool.setup.stages
        pair = next((pair for known, pair in rows if known == difference), None)
        if pair is None or pair[side]:
            label = pool.setup.full_name if pair else difference
            pair = [None, None]
            rows.append((label, pair))
        pair[side] = pool
    return rows or [("", [None, None])]


def _others(pools: list[Pool]) -> Grid:
    grid = Grid("Other scores", ["model", "corpus", "split", "precision", "recall", *_METRICS.values()], text_columns=3)
    for pool in pools:
        grid.rows.append(GridRow([pool.name, pool.corpus, pool.split, *(figure(pool, metric) for metric in SCORES)]))
    return grid
