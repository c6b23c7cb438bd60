"""Greedy decoding of many sentences at once. Finished ones leave and new ones enter at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from inerd_train.models.attention import KeyValueSlots
from inerd_train.models.network import Network
from inerd_train.sequences.format import Mention, Tokens
from inerd_train.sequences.free_text import FreeWalk
from inerd_train.sequences.grammar import Grammar, Walk
from inerd_train.sequences.packing import Piece, Row, pack
from inerd_train.sequences.windows import Window, reading_windows, shown, window_tokens

Forward = Callable[[Row, KeyValueSlots | None], Tensor]
Progress = Callable[[int], object]

# Tokens per step: enough for matrix products to reach their full rate, and on a CPU few enough to stay in cache.
STEP_TOKENS = {"cpu": 1024, "cuda": 8192}
# Up to this many, a step's time is mostly that of reading the weights. Each sentence may guess a few of them.
THIN_TOKENS = {"cpu": 32, "cuda": 192}
GUESSED_TOKENS = 6
# The share of free GPU memory for keys and values, and of that the share up to which new sentences enter.
CACHE_SHARE = 0.5
ADMITTING_SHARE = 0.75
CPU_SLOTS = 40_000


@dataclass
class Reading:
    """What was found in one sentence."""

    mentions: list[Mention] = field(default_factory=list)
    inventions: list[tuple[str, int | None]] = field(default_factory=list)
    windows_left: int = 0


@dataclass(slots=True)
class _Job:
    """One window on its way through the model."""

    reading: Reading
    window: Window
    walk: Walk | FreeWalk
    sentence: Tokens
    unfed: list[int]
    slots: list[int] = field(default_factory=list)
    guesses: dict[int, int] = field(default_factory=dict)
    """For a token that may come next, which of this step's reads has already gone on from it."""


class Decoder:
    """Holds the type list's keys and values, so that it runs once however often the decoder is used."""

    def __init__(self, network: Network, grammar: Grammar, free: bool = False, forward: Forward | None = None) -> None:
        self.grammar = grammar
        self._forward = forward or network
        self._free = free
        self._room = network.context - len(grammar.prefix)
        self._window_tokens = window_tokens(grammar, network.context)
        device = network.marker_inputs.device
        self._step_tokens = STEP_TOKENS.get(device.type, STEP_TOKENS["cpu"])
        self._thin_tokens = THIN_TOKENS.get(device.type, THIN_TOKENS["cpu"])
        if free:  # Each live sentence then feeds one token and scores the whole vocabulary.
            self._step_tokens //= 8
        self._slot_limit = _slot_limit(network) if device.type == "cuda" else CPU_SLOTS
        self._shared = range(len(grammar.prefix))
        self._cache: KeyValueSlots | None = None

    @torch.no_grad()
    def read(self, sentences: Sequence[Tokens], progress: Progress | None = None) -> list[Reading]:
        readings = [Reading() for _ in sentences]
        waiting = [
            (reading, sentence, window)
            for reading, sentence in zip(readings, sentences, strict=True)
            for window in reading_windows(sentence, self._window_tokens)
        ]
        if not waiting:
            return readings
        for reading, _, _ in waiting:
            reading.windows_left += 1
        # Long sentences go first. They tend to have long answers, which would otherwise end in thin steps.
        waiting.sort(key=lambda item: item[2].end - item[2].start)

        # If this call is interrupted, the next starts from a clean cache.
        cache, self._cache = self._cache or KeyValueSlots(), None
        # Growing copies the cache, so begin with about as much as these sentences will need.
        cache.reserve(len(self._shared) + min(2 * sum(len(each.ids) for each in sentences), self._slot_limit))
        live: list[_Job] = []
        while waiting or live:
            self._schedule(live, waiting, cache)
            self._step(live, cache)
            going, finished = [], 0
            for job in live:
                if job.walk.allowed != [] and len(job.slots) + len(job.unfed) <= self._room:
                    going.append(job)
                    continue
                cache.release(job.slots)
                if rest := self._finish(job):
                    waiting.append((job.reading, job.sentence, rest))
                finished += job.reading.windows_left == 0
            live = going
            if progress:
                progress(finished)
        self._cache = cache
        return readings

    def _schedule(self, live: list[_Job], waiting: list[tuple[Reading, Tokens, Window]], cache: KeyValueSlots) -> None:
        """Fill the step with new sentences. If answers have outgrown the cache, the newest start again later."""
        tokens = sum(len(job.unfed) for job in live)
        while waiting and (
            not live or (tokens < self._step_tokens and cache.used + tokens < ADMITTING_SHARE * self._slot_limit)
        ):
            live.append(self._start(*waiting.pop()))
            tokens += len(live[-1].unfed)
        while len(live) > 1 and cache.used + tokens > self._slot_limit:
            job = live.pop()
            tokens -= len(job.unfed)
            cache.release(job.slots)
            waiting.append((job.reading, job.sentence, job.window))

    def _start(self, reading: Reading, sentence: Tokens, window: Window) -> _Job:
        tokens = shown(sentence, window.start, window.end, self._window_tokens)
        prompt = self.grammar.prompt(tokens)
        walk = FreeWalk(self.grammar, tokens, self._room - len(prompt)) if self._free else Walk(self.grammar, tokens)
        return _Job(reading, window, walk, sentence, prompt)

    def _step(self, live: list[_Job], cache: KeyValueSlots) -> None:
        """Feed each job's new tokens, and choose its next one with all that the grammar then forces."""
        pieces, reads, length = [], [], 0
        if not cache.used:
            length = len(self._shared)
            pieces.append(Piece(self.grammar.prefix, cache.take(length)))
        for job in live:
            job.slots += cache.take(len(job.unfed))
        guesses = [] if self._free else self._guess(live, cache)
        jobs = live + guesses
        for job in jobs:
            pieces.append(Piece(job.unfed, job.slots, self._shared))
            length += len(job.unfed)
            reads.append(length - 1)
        allowed = None if self._free else [job.walk.allowed or [] for job in jobs]
        log_probs, picks = self._choose(self._forward(pack(pieces, reads, allowed, self.grammar.markers), cache), jobs)

        wasted = dict(enumerate(guesses, len(live)))
        for read, job in enumerate(live):
            while True:
                token = job.walk.allowed[picks[read]] if job.walk.allowed else picks[read]
                job.unfed = _advance(job.walk, token, log_probs[read])
                if token not in jobs[read].guesses:
                    break
                read = jobs[read].guesses.pop(token)
                job.slots = wasted.pop(read).slots
            job.guesses.clear()
        for guess in wasted.values():
            cache.release(guess.slots[-len(guess.unfed) :])

    def _guess(self, live: list[_Job], cache: KeyValueSlots) -> list[_Job]:
        """A thin step costs no less than a fuller one. So feed both ways of each fork, and keep the way taken.

        Most forks are "one more word or the mention's end", so a whole mention and its type often take one step.
        """
        jobs = list(live)
        spare = min(self._thin_tokens - sum(len(job.unfed) for job in live), GUESSED_TOKENS * len(live))
        for job in jobs:  # It grows, so guesses are built on in turn.
            if spare <= 0:
                break
            if isinstance(job.walk, Walk) and len(job.walk.allowed) == 2:
                for token in job.walk.allowed:
                    walk = job.walk.fork()
                    unfed = _advance(walk, token, 0.0)
                    if walk.allowed and len(job.slots) + len(unfed) <= self._room:
                        job.guesses[token] = len(jobs)
                        slots = job.slots + cache.take(len(unfed))
                        jobs.append(_Job(job.reading, job.window, walk, job.sentence, unfed, slots))
                        spare -= len(unfed)
        return jobs[len(live) :]

    def _choose(self, logits: Tensor, jobs: list[_Job]) -> tuple[list[float], list[int]]:
        best = logits.log_softmax(1).max(1)
        return best.values.tolist(), best.indices.tolist()

    def _finish(self, job: _Job) -> Window | None:
        """Record a window's mentions. If its answer ran out of context, return the words that are still to read."""
        reading, window, walk = job.reading, job.window, job.walk
        found = [m._replace(start=m.start + window.start, end=m.end + window.start) for m in walk.mentions]
        reading.mentions += [mention for mention in found if window.own_start <= mention.start < window.own_end]
        if isinstance(walk, FreeWalk):
            reading.inventions += walk.inventions
        if walk.allowed:
            return window._replace(start=found[-1].end)
        reading.windows_left -= 1
        if not reading.windows_left:
            reading.mentions = _without_overlaps(reading.mentions)
        return None


def _advance(walk: Walk | FreeWalk, token: int, log_prob: float) -> list[int]:
    """Take a token and all that the grammar then forces."""
    tokens = [token]
    walk.advance(token, log_prob)
    while walk.allowed and len(walk.allowed) == 1:
        tokens.append(walk.allowed[0])
        walk.advance(tokens[-1])
    return tokens


def _without_overlaps(mentions: list[Mention]) -> list[Mention]:
    """Where two windows disagree, the mention that starts first stays."""
    kept: list[Mention] = []
    for mention in sorted(mentions):
        if not kept or kept[-1].end <= mention.start:
            kept.append(mention)
    return kept


def _slot_limit(network: Network) -> int:
    config, like = network.lm.config, network.marker_inputs
    heads = config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    slot_bytes = 2 * config.num_hidden_layers * getattr(config, "num_key_value_heads", heads) * width * like.itemsize
    unused = torch.cuda.memory_reserved(like.device) - torch.cuda.memory_allocated(like.device)
    return int(CACHE_SHARE * (torch.cuda.mem_get_info(like.device)[0] + unused) / slot_bytes)
