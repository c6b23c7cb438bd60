from xml.etree import ElementTree

import pytest

from inerd_train.runs.highlight import Highlight, highlight, page_start


def test_text_labels_and_notes_come_back_as_they_went_in():
    text = '  <b>Zoë</b> &amp;\t"🙂"\r\n\nend '
    marks = [Highlight(19, 22, '"><script>', "it's <1"), Highlight(2, 12, "a&b")]
    paragraph = ElementTree.fromstring(highlight(text, marks))
    assert "".join(paragraph.itertext()) == text
    assert [(mark.tag, mark.text, mark.get("data-label"), mark.get("title")) for mark in paragraph] == [
        ("mark", "<b>Zoë</b>", "a&b", None),
        ("mark", '"🙂"', '"><script>', "it's <1"),
    ]


def test_a_label_keeps_its_colour():
    marks = [Highlight(0, 1, "person"), Highlight(1, 2, "location"), Highlight(2, 3, "person")]
    first, second, third = (mark.get("style") for mark in ElementTree.fromstring(highlight("abc", marks)))
    assert first == third != second


def test_marks_nest_and_one_that_crosses_is_drawn_in_two_parts():
    marks = [Highlight(0, 1, "inner"), Highlight(0, 4, "outer"), Highlight(3, 6, "crossing"), Highlight(6, 7, "next")]
    paragraph = ElementTree.fromstring(highlight("abcdefgh", marks))

    def tree(element):
        return [(mark.get("data-label"), "".join(mark.itertext()), *tree(mark)) for mark in element]

    assert "".join(paragraph.itertext()) == "abcdefgh"
    assert tree(paragraph) == [("outer", "abcd", ("inner", "a"), ("crossing", "d")), ("crossing", "ef"), ("next", "g")]


def test_a_mark_beyond_the_text_is_refused():
    with pytest.raises(ValueError, match="lies outside"):
        highlight("abc", [Highlight(2, 9, "a")])


def test_the_title_stays_text():
    assert "<title>&lt;/title&gt;</title>" in page_start("</title>")
