"""Greedy decoding of many sentences at once, each under its own type list. At each step, some leave and some enter."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from inerd_train.decoding.request import Request
from inerd_train.models.attention import KeyValueSlots
from inerd_train.models.network import Network
from inerd_train.runtime import device
from inerd_train.sequences.format import Mention
from inerd_train.sequences.grammar import FreeWalk, Grammar, Walk
from inerd_train.sequences.packing import Piece, Row, pack
from inerd_train.sequences.windows import Window, reading_windows, shown, window_tokens

Forward = Callable[[Row, KeyValueSlots | None], Tensor]

# Tokens per step: enough for matrix products to reach their full rate, and on a CPU few enough to stay in cache.
STEP_TOKENS = {"cpu": 1024, "gpu": 8192}
STEP_WIDTH = 768  # A narrower model fits more tokens in the cache.
# Up to this many, a step's time is mostly that of reading the weights. Each sentence may guess a few of them.
THIN_TOKENS = {"cpu": 32, "gpu": 192}
GUESSED_TOKENS = 6
# The share of free GPU memory for keys and values, and a CPU's number of slots.
CACHE_SHARE, CPU_SLOTS = 0.5, 40_000
# Shares of the slots: up to which new sentences enter, and which type lists keep when no sentence needs them.
ADMITTING_SHARE, IDLE_LIST_SHARE = 0.75, 0.125


@dataclass(slots=True)
class _Job:
    """One window of a request on its way through the model."""

    request: Request
    window: Window
    walk: Walk | FreeWalk
    room: int
    """The most slots that it may take."""
    unfed: list[int]
    bounds: Sequence[int] = ()
    """Of the prompt's words, if they need terms."""
    script: list[int] | None = None
    """The prompt and the gold answer, if the request has one."""
    slots: list[int] = field(default_factory=list)
    guesses: dict[int, int] = field(default_factory=dict)
    """For a token that may come next, which of this step's reads has already gone on from it."""


class Decoder:
    """Call `add` at any time and `step` while it is `busy`. A type list runs once, and its keys stay for later."""

    def __init__(self, network: Network, free: bool = False, forward: Forward | None = None) -> None:
        """`free` drops the grammar. `forward` runs in place of the network, as the DeepSpeed engine does."""
        self._network, self._free, self._forward = network, free, forward or network
        kind = "gpu" if device.is_gpu(network.marker_inputs.device) else "cpu"
        # Without the grammar, each live sentence feeds one token and scores the whole vocabulary.
        narrowness = max(1, STEP_WIDTH // network.lm.config.hidden_size)
        self.step_tokens = min(STEP_TOKENS[kind] * narrowness, STEP_TOKENS["gpu"]) // (8 if free else 1)
        self._thin_tokens = 0 if free else THIN_TOKENS[kind]
        self._slot_limit = _gpu_slots(network) if kind == "gpu" else CPU_SLOTS
        self.clear()

    def clear(self) -> None:
        """Drop all requests and all keys."""
        self._cache = KeyValueSlots()
        self._lists: OrderedDict[tuple[int, ...], list[int]] = OrderedDict()  # Their slots, the last used last.
        self._waiting: deque[tuple[Request, Window | None]] = deque()
        self._live: list[_Job] = []
        self._added_tokens = 0

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._live)

    def add(self, request: Request) -> None:
        """Requests start in the order of their adding. One whose list leaves no room for text is refused here."""
        windows = list(reading_windows(request.sentence, window_tokens(request.grammar, self._network.context)))
        self._waiting += [(request, window) for window in windows] or [(request, None)]
        request.windows_left = len(windows)
        self._added_tokens += len(request.sentence.ids)

    @torch.no_grad()
    def step(self) -> list[Request]:
        """Run one forward pass, and return the requests that it finished."""
        try:
            finished = self._schedule()
            if self._live:
                self._run()
            return finished + self._retire()
        except BaseException:
            self.clear()  # Some slots may be half written.
            raise

    def decode(self, requests: Iterable[Request], progress: Callable[[int], object] | None = None) -> None:
        """Finish these requests. `progress` is told how many each step has finished, and may raise to give up."""
        try:
            # Long sentences go first. They tend to have long answers, which would otherwise end in thin steps.
            for request in sorted(requests, key=lambda request: -request.sentence.words):
                self.add(request)
            while self.busy:
                finished = self.step()
                if progress:
                    progress(len(finished))
        except BaseException:
            self.clear()
            raise

    def _schedule(self) -> list[Request]:
        """Fill the step with new sentences, and return those that have no word to read."""
        live, waiting, cache, empty = self._live, self._waiting, self._cache, []
        if self._added_tokens:  # Growing copies the cache, so make about as much room as the new sentences need.
            cache.reserve(min(cache.used + 2 * self._added_tokens, self._slot_limit))
            self._added_tokens = 0
        tokens, new_lists = sum(len(job.unfed) for job in live), set()
        while waiting and (
            not live or (tokens < self.step_tokens and cache.used + tokens < ADMITTING_SHARE * self._slot_limit)
        ):
            request, window = waiting.popleft()
            if window is None:
                empty.append(request)
                continue
            live.append(self._start(request, window))
            tokens += len(live[-1].unfed)
            if (prefix := request.grammar.prefix_key) in self._lists:
                self._lists.move_to_end(prefix)
            elif prefix not in new_lists:
                new_lists.add(prefix)
                tokens += len(prefix)
        # If answers have outgrown the cache, the newest sentences start again later.
        while len(live) > 1 and cache.used + tokens > self._slot_limit:
            job = live.pop()
            tokens -= len(job.unfed)
            cache.release(job.slots)
            waiting.appendleft((job.request, job.window))
        return empty

    def _start(self, request: Request, window: Window) -> _Job:
        grammar, context = request.grammar, self._network.context
        tokens = shown(request.sentence, window.start, window.end, window_tokens(grammar, context))
        prompt, room = grammar.prompt(tokens), context - len(grammar.prefix)
        walk = FreeWalk(grammar, tokens, room - len(prompt)) if self._free else Walk(grammar, tokens)
        job = _Job(request, window, walk, room, prompt, tokens.bounds * grammar.skips)
        if request.gold is not None:
            gold = _in_order([m for m in request.gold if window.start <= m.start and m.end <= window.end], grammar)
            job.script = prompt + grammar.answer(tokens, _moved(gold, -window.start))
        return job

    def _run(self) -> None:
        """Feed each job's new tokens, and choose its next one with all that the grammar then forces."""
        live, cache, pieces = self._live, self._cache, []
        shared: dict[Grammar, list[int]] = {}
        for job in live:
            job.slots += cache.take(len(job.unfed))
            if (grammar := job.request.grammar) not in shared:
                if grammar.prefix_key not in self._lists:
                    self._lists[grammar.prefix_key] = cache.take(len(grammar.prefix))
                    pieces.append(Piece(grammar.prefix, self._lists[grammar.prefix_key]))
                shared[grammar] = self._lists[grammar.prefix_key]
        jobs, reads, length = live + self._guess(), [], sum(len(piece.ids) for piece in pieces)
        for job in jobs:
            bounds = job.bounds if len(job.unfed) == len(job.slots) else ()
            pieces.append(Piece(job.unfed, job.slots, shared[job.request.grammar], bounds))
            length += len(job.unfed)
            reads.append(length - 1)
        allowed = None if self._free else [job.walk.allowed or [] for job in jobs]
        terms = [job.walk.terms(job.slots) for job in jobs if isinstance(job.walk, Walk)]
        best = self._forward(pack(pieces, reads, allowed, self._network.markers, terms), cache).log_softmax(1).max(1)
        log_probs, picks = best.values.tolist(), best.indices.tolist()

        wasted = dict(enumerate(jobs[len(live) :], len(live)))
        for read, job in enumerate(live):
            while True:
                token = job.walk.allowed[picks[read]] if job.walk.allowed else picks[read]
                if job.script and job.walk.allowed and job.script[len(job.slots)] not in job.walk.allowed:
                    job.script = None  # A model that cannot skip has no way to this place.
                token = job.script[len(job.slots)] if job.script else token
                job.unfed = _advance(job.walk, token, log_probs[read])
                if token not in jobs[read].guesses:
                    break
                read = jobs[read].guesses.pop(token)
                job.slots = wasted.pop(read).slots
            job.guesses.clear()
        for guess in wasted.values():
            cache.release(guess.slots[-len(guess.unfed) :])

    def _guess(self) -> list[_Job]:
        """A thin step costs no less than a fuller one. So feed both ways of each fork, and keep the way taken.

        Most forks are "one more word or the mention's end", so a whole mention and its type often take one step.
        """
        jobs = list(self._live)
        spare = min(self._thin_tokens - sum(len(job.unfed) for job in jobs), GUESSED_TOKENS * len(jobs))
        for job in jobs:  # It grows, so guesses are built on in turn.
            if spare <= 0:
                break
            if isinstance(job.walk, Walk) and len(ways := job.walk.fork_tokens()) <= 2:
                for token in ways:
                    walk = job.walk.fork()
                    unfed = _advance(walk, token, 0.0)
                    if walk.allowed and len(job.slots) + len(unfed) <= job.room:
                        job.guesses[token] = len(jobs)
                        slots = job.slots + self._cache.take(len(unfed))
                        jobs.append(_Job(job.request, job.window, walk, job.room, unfed, slots=slots))
                        spare -= len(unfed)
        return jobs[len(self._live) :]

    def _retire(self) -> list[Request]:
        """Free the slots of the jobs that have ended, and return the requests that are now whole."""
        going, finished = [], []
        for job in self._live:
            if job.walk.allowed != [] and len(job.slots) + len(job.unfed) <= job.room:
                going.append(job)
                continue
            self._cache.release(job.slots)
            if rest := _record(job):
                self._waiting.appendleft((job.request, rest))
            elif not job.request.windows_left:
                finished.append(job.request)
        self._live = going
        self._forget_lists()
        return finished

    def _forget_lists(self) -> None:
        """Keep the lists that are in use, and of the others the most recent that fit their share."""
        room = IDLE_LIST_SHARE * self._slot_limit
        if sum(map(len, self._lists)) > room:
            in_use = {grammar.prefix_key for grammar in {job.request.grammar for job in self._live}}
            for prefix in [prefix for prefix in reversed(self._lists) if prefix not in in_use]:
                if (room := room - len(prefix)) < 0:
                    self._cache.release(self._lists.pop(prefix))


def _moved(mentions: list[Mention], words: int) -> list[Mention]:
    return [m._replace(start=m.start + words, end=m.end + words) for m in mentions] if words else mentions


def _record(job: _Job) -> Window | None:
    """Give a window's mentions to its request. If its answer ran out of context, return the words still to read."""
    request, window, walk = job.request, job.window, job.walk
    found = _moved(walk.found if isinstance(walk, Walk) else walk.mentions, window.start)
    request.mentions += [mention for mention in found if window.own_start <= mention.start < window.own_end]
    if isinstance(walk, FreeWalk):
        request.inventions += walk.inventions
    elif walk.allowed and window.start + walk.unread() < window.end:
        return window._replace(start=window.start + walk.unread())
    request.windows_left -= 1
    if not request.windows_left:
        request.mentions = _in_order(request.mentions, request.grammar)
    return None


def _advance(walk: Walk | FreeWalk, token: int, log_prob: float) -> list[int]:
    """Take a token and all that the grammar then forces."""
    tokens = [token]
    walk.advance(token, log_prob)
    while walk.allowed and len(walk.allowed) == 1:
        tokens.append(walk.allowed[0])
        walk.advance(tokens[-1])
    return tokens


def _in_order(mentions: list[Mention], grammar: Grammar) -> list[Mention]:
    """By start, and outer before inner. Where flat mentions of two windows overlap, the one that starts first stays."""
    kept: list[Mention] = []
    for mention in sorted(mentions, key=Mention.order):
        if not kept or (kept[-1][:2] != mention[:2] if grammar.nested else kept[-1].end <= mention.start):
            kept.append(mention)
    return kept


def _gpu_slots(network: Network) -> int:
    config, like = network.lm.config, network.marker_inputs
    heads = config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    slot_bytes = 2 * config.num_hidden_layers * getattr(config, "num_key_value_heads", heads) * width * like.itemsize
    return int(CACHE_SHARE * device.free_bytes(like.device) / slot_bytes)
