"""The thread that shares the decoder. Calls made before it starts arrive together, so no test depends on timing."""

import pytest
from tagging import save_tagging_model

from inerd_train import Tagger
from inerd_train.runtime.errors import InerdError
from inerd_train.serving.shared_decoder import SharedDecoder

SMALL = ["Ada met Bob in Rome. They left.", "", "Acme hired Eve."]
HUGE = ["Ada met Bob in Rome. " * 20_000]


def spans(found):
    return [[entity[:4] for entity in entities] for entities in found]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tagging_model(tmp_path_factory.mktemp("model"), reads_type_list=True)


@pytest.fixture
def tagger(model):
    tagger = Tagger.from_pretrained(model, precision="float32")
    tagger.decoder.step_tokens = 64
    return tagger


def watch(tagger, method, before=lambda *_: None):
    calls, real = [], getattr(tagger.decoder, method)
    setattr(
        tagger.decoder, method, lambda *arguments: (calls.append(arguments), before(*arguments), real(*arguments))[2]
    )
    return calls


def test_calls_with_different_types_share_steps_and_get_what_tag_gives(tagger):
    questions = [(SMALL, None), (SMALL[:1], ["river"]), (SMALL[2:], ["ship", "dog"]), ([], None), ([" "], None)]
    steps = watch(tagger, "step")
    expected = [spans(tagger.tag(*question)) for question in questions]
    apart = len(steps)
    decoder = SharedDecoder(tagger.decoder)
    futures = [decoder.tag(texts, tagger.search(types)) for texts, types in questions]
    with decoder:
        assert [spans(future.result(60)) for future in futures] == expected
    assert any(expected[0])
    assert len(steps) - apart < apart


def test_a_call_larger_than_its_share_comes_back_in_order(tagger):
    texts = [f"Ada met Bob {n} times. Rome is old. Eve left Acme." for n in range(12)]
    expected = spans(tagger.tag(texts))
    with SharedDecoder(tagger.decoder) as decoder:
        assert spans(decoder.tag(texts, tagger.search()).result(60)) == expected


@pytest.mark.parametrize("huge_calls", [1, 12])
def test_huge_calls_do_not_starve_a_small_one_and_cancelling_ends_them(tagger, huge_calls):
    added, decoder = watch(tagger, "add"), SharedDecoder(tagger.decoder)
    huge = [decoder.tag(HUGE, tagger.search()) for _ in range(huge_calls)]
    small = decoder.tag(SMALL, tagger.search())
    small.add_done_callback(lambda _: [future.cancel() for future in huge])
    with decoder:
        small.result(60)
        assert len(added) < 200
        decoder.tag(SMALL, tagger.search()).result(60)
    assert all(future.cancelled() for future in huge)
    assert len(added) < 200
    assert not tagger.decoder.busy


def test_a_step_that_fails_fails_only_the_call_at_fault(tagger, caplog):
    expected = spans(tagger.tag(SMALL))
    poison, forward = tagger.search().word_request(["~"]).sentence.ids[-1], tagger.decoder._forward

    def failing(row, cache):
        if any(poison in job.request.sentence.ids for job in tagger.decoder._live):
            raise RuntimeError("private " + "words")
        return forward(row, cache)

    tagger.decoder._forward = failing
    decoder = SharedDecoder(tagger.decoder)
    before, bad, after = (decoder.tag(texts, tagger.search()) for texts in (SMALL, ["Ada ~ left."], SMALL))
    with decoder:
        assert isinstance(bad.exception(60), RuntimeError)
        assert spans(before.result(60)) == spans(after.result(60)) == expected
        assert spans(decoder.tag(SMALL, tagger.search()).result(60)) == expected
    assert "RuntimeError" in caplog.text
    assert "private words" not in caplog.text


def test_a_list_that_leaves_no_room_fails_alone(tagger):
    decoder = SharedDecoder(tagger.decoder)
    bad = decoder.tag(SMALL, tagger.search([f"kind number {n}" for n in range(900)]))
    good = decoder.tag(SMALL, tagger.search())
    with decoder:
        assert isinstance(bad.exception(60), InerdError)
        assert len(good.result(60)) == len(SMALL)
