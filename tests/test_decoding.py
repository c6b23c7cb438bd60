from itertools import pairwise

import pytest
import torch
from strategies import FORMATS, TYPES
from tiny import FAMILIES, TOKENIZERS, plain_model, sample_sentences, tiny_network

from inerd_train.decoding import decoder as engine
from inerd_train.decoding.decoder import Decoder, Request
from inerd_train.decoding.logits_processor import GrammarLogitsProcessor
from inerd_train.models import tiles
from inerd_train.sequences.format import Format, Mention
from inerd_train.sequences.grammar import FreeWalk, Grammar

SENTENCES = [sentence.words for sentence in sample_sentences()[:10]] + [["北京", "🙂", "<CT>", "</s>"], ["x"]]


def decode(network, grammar, sentences=SENTENCES, **options):
    requests = requests_for(grammar, sentences)
    Decoder(network, **options).decode(requests)
    return requests


def requests_for(grammar, sentences=SENTENCES):
    return [Request(grammar.vocabulary.sentence(words), grammar) for words in sentences]


def spans(readings):
    return [[(m.start, m.end, TYPES[m.type]) for m in reading.mentions] for reading in readings]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("style", TOKENIZERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_decoder_returns_what_generate_returns(family, style, format, tmp_path, monkeypatch):
    monkeypatch.setitem(engine.STEP_TOKENS, "cpu", 100)  # So that sentences enter while others are decoding.
    monkeypatch.setattr(tiles, "CPU_KEY_ELEMENTS", 8000)  # And so that bands are worked through in parts.
    network, vocabulary = tiny_network(family, style, word_terms=format.skips)
    grammar, lm = Grammar(vocabulary, format, TYPES), plain_model(network, vocabulary, tmp_path)
    sentences = [words[:5] for words in SENTENCES] if format.nested else SENTENCES  # A random model nests without end.
    processor = GrammarLogitsProcessor(grammar, sentences, scorers=(lm, network.word_terms) if format.skips else None)
    generated = lm.generate(**processor.inputs(), logits_processor=[processor], max_new_tokens=processor.max_new_tokens)
    expected = processor.spans(generated)
    assert any(expected)
    assert spans(decode(network, grammar, sentences)) == expected


def test_a_score_is_the_product_of_the_constrained_probabilities(tmp_path):
    network, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, Format(), TYPES)
    processor = GrammarLogitsProcessor(grammar, SENTENCES[:1])
    output = plain_model(network, vocabulary, tmp_path).generate(
        **processor.inputs(),
        logits_processor=[processor],
        max_new_tokens=200,
        output_scores=True,
        return_dict_in_generate=True,
    )
    chances = torch.cat(output.scores).softmax(1).max(1)
    first_entity = chances.indices.tolist().index(vocabulary.markers.entity) + 1
    score = decode(network, grammar, SENTENCES[:1])[0].mentions[0].score
    assert score == pytest.approx(float(chances.values[:first_entity].prod()), rel=1e-3)


@pytest.mark.parametrize("options", [{"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True, "top_k": 0}])
def test_the_processor_holds_under_beams_and_sampling(options, tmp_path):
    network, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, Format(), TYPES)
    processor = GrammarLogitsProcessor(grammar, SENTENCES[:3])
    inputs = processor.inputs()
    generated = plain_model(network, vocabulary, tmp_path).generate(
        **inputs, logits_processor=[processor], max_new_tokens=processor.max_new_tokens, **options
    )
    answers = generated[:, inputs["input_ids"].shape[1] :].tolist()
    for row, (answer, found) in enumerate(zip(answers, processor.spans(generated), strict=True)):
        sentence = vocabulary.sentence(SENTENCES[row // options.get("num_return_sequences", 1)])
        written = grammar.answer(sentence, [Mention(s.start, s.end, TYPES.index(s.type)) for s in found])
        assert answer[: len(written)] == written


def test_free_decoding_writes_what_plain_generate_writes(tmp_path):
    network, vocabulary = tiny_network("qwen2")
    grammar = Grammar(vocabulary, Format(loss="full"), TYPES)
    lm = plain_model(network, vocabulary, tmp_path)
    for words, reading in zip(SENTENCES[-3:], decode(network, grammar, SENTENCES[-3:], free=True), strict=True):
        processor = GrammarLogitsProcessor(grammar, [words])
        inputs, walk = processor.inputs(), FreeWalk(grammar, vocabulary.sentence(words), room=400)
        for token in lm.generate(**inputs, max_new_tokens=processor.max_new_tokens)[0, inputs["input_ids"].shape[1] :]:
            walk.advance(int(token))
        assert reading.inventions == walk.inventions != []


@pytest.mark.parametrize("format", FORMATS)
def test_guessing_saves_steps_and_changes_nothing(format, monkeypatch):
    network, vocabulary = tiny_network(word_terms=format.skips)
    decoder_steps, found = [], []
    for thin_tokens in (0, 1000):
        monkeypatch.setitem(engine.THIN_TOKENS, "cpu", thin_tokens)
        caches = []
        forward = lambda row, cache, caches=caches: caches.append(cache) or network(row, cache)  # noqa: E731
        grammar = Grammar(vocabulary, format, TYPES)
        found.append([mention for reading in decode(network, grammar, forward=forward) for mention in reading.mentions])
        decoder_steps.append(len(caches))
        assert caches[0].used == len(grammar.prefix)  # Every slot came back.
    assert decoder_steps[1] < decoder_steps[0]
    assert [m[:3] for m in found[0]] == [m[:3] for m in found[1]]
    assert [m.score for m in found[0]] == pytest.approx([m.score for m in found[1]], rel=1e-3)


def test_long_answers_never_overfill_the_cache(monkeypatch):
    network, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, Format(type_list=False, loss="full"), TYPES)
    expected = [reading.inventions for reading in decode(network, grammar, free=True)]
    used = []

    def watching(row, cache):
        used.append(cache.used)
        return network(row, cache)

    monkeypatch.setattr(engine, "CPU_SLOTS", 400)
    assert [reading.inventions for reading in decode(network, grammar, free=True, forward=watching)] == expected
    assert 300 < max(used) <= 400


def test_a_decoder_runs_its_type_list_once_and_survives_an_interruption():
    network, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, Format(), TYPES)
    fed = []

    def counting(row, cache):
        fed.extend(row.ids.tolist())
        return network(row, cache)

    def interrupt(_):
        raise KeyboardInterrupt

    def read(progress=None):
        requests = requests_for(grammar)
        decoder.decode(requests, progress)
        return spans(requests)

    decoder = Decoder(network, forward=counting)
    first = read()
    assert read() == first
    assert fed.count(vocabulary.start) == 1
    with pytest.raises(KeyboardInterrupt):
        read(interrupt)
    assert read() == first


def test_requests_with_their_own_lists_share_steps_and_may_come_at_any_time():
    network, vocabulary = tiny_network()
    grammars = [Grammar(vocabulary, Format(), [*TYPES[number % 3 :], f"type {number}"]) for number in range(12)]
    sentences = [*SENTENCES[:11], []]
    requests = [request for g, words in zip(grammars, sentences, strict=True) for request in requests_for(g, [words])]
    lists_in_step, finished, waiting = [], [], list(requests)

    def watching(row, cache):
        lists_in_step.append(len({piece.shared[0] for piece in row.pieces if piece.shared}))
        return network(row, cache)

    decoder = Decoder(network, forward=watching)
    while waiting or decoder.busy:
        for _ in waiting[:4]:
            decoder.add(waiting.pop())
        finished += decoder.step()
    assert max(lists_in_step) > 6
    assert sorted(map(id, finished)) == sorted(map(id, requests))
    for request, words in zip(requests, sentences, strict=True):
        (alone,) = decode(network, request.grammar, [words])
        assert [m[:3] for m in request.mentions] == [m[:3] for m in alone.mentions]


def test_the_keys_of_idle_lists_are_bounded_and_the_most_recent_stay(monkeypatch):
    monkeypatch.setattr(engine, "CPU_SLOTS", 1000)
    network, vocabulary = tiny_network()
    passes = []
    decoder = Decoder(network, forward=lambda row, cache: passes.append((row, cache)) or network(row, cache))
    grammars = [Grammar(vocabulary, Format(), ["person", f"type {number}"]) for number in range(60)]
    for grammar in grammars:
        decoder.decode(requests_for(grammar, [["Ada"]]))
    assert 0 < passes[-1][1].used <= 1000 * engine.IDLE_LIST_SHARE
    for grammar, runs_again in ((grammars[-2], False), (grammars[0], True)):
        passes.clear()
        decoder.decode(requests_for(grammar, [["Ada"]]))
        assert (vocabulary.start in passes[0][0].ids) == runs_again


@pytest.mark.parametrize("format", FORMATS)
def test_a_request_with_gold_mentions_gets_them_back(format):
    network, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, format, TYPES)
    golds = [[Mention(start, end, 1) for start, end, _ in spans] for _, spans in sample_sentences()[:10]]
    requests = [Request(vocabulary.sentence(w), grammar, gold) for w, gold in zip(SENTENCES, golds, strict=False)]
    Decoder(network).decode(requests)
    assert [[m[:3] for m in request.mentions] for request in requests] == [[m[:3] for m in gold] for gold in golds]


@pytest.mark.parametrize("format", FORMATS)
def test_every_word_of_an_overlong_sentence_can_be_tagged(format):
    """A model that tags each word overflows the context within a window, and must still reach the last word."""
    network, vocabulary = tiny_network("gpt2", max_position_embeddings=64)
    grammar = Grammar(vocabulary, format, ["person"])

    def tag_everything(row, cache):
        logits = network(row, cache)  # GPT-2 raises on a position beyond its context.
        closes = torch.from_numpy((row.choices.picks >= 1) & (row.choices.picks <= 3))  # A mention's end before a skip.
        return torch.where(logits.isinf(), logits, 1000.0 * closes - torch.arange(logits.shape[1]))

    words = [f"w{number}" for number in range(120)] + ["z" * 3000, "end"]
    mentions = decode(network, grammar, [words, []], forward=tag_everything)[0].mentions
    assert all(first.end == second.start for first, second in pairwise(mentions))
    assert (mentions[0].start, mentions[-1].end) == (0, len(words))
