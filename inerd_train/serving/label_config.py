"""What a Label Studio project wants tagged, from the XML of its labelling config."""

import re
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from inerd_train.corpora.corpus import MAX_TYPES
from inerd_train.decoding.search import Search
from inerd_train.decoding.tagger import Tagger
from inerd_train.runtime.errors import InerdError

# Label Studio's key for the text of a task that came from a plain text file.
UNNAMED_KEY = "$undefined$"
MOST_TAGS = 5_000


class LabelledField(NamedTuple):
    """A `Labels` tag, and the `Text` tag that it labels."""

    from_name: str
    to_name: str
    key: str
    labels: dict[str, str]
    """Each type to search for, with the label that Label Studio stores for it."""
    search: Search

    def text(self, data: dict[str, Any]) -> str:
        value: Any = data
        for part in [self.key] if self.key in data else self.key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        value = data.get(UNNAMED_KEY) if value is None else value
        if not isinstance(value, str | int | float):
            raise InerdError(f"a task has no text under {self.key!r:.60}")
        return str(value)


def labelled_fields(config: str, tagger: Tagger) -> list[LabelledField]:
    """Labels that the model cannot find are left to the annotators."""
    try:
        root = fromstring(config)
    except (ParseError, DefusedXmlException, UnicodeError):
        raise InerdError("the labelling config is not plain XML") from None
    if len(list(root.iter())) > MOST_TAGS or sum(len(_labels(tag)) for tag in root.iter("Labels")) > MAX_TYPES:
        raise InerdError(f"the labelling config has over {MOST_TAGS:,} tags or {MAX_TYPES:,} labels")
    # A Text tag may also hold a fixed text, or the address of one. The server fetches nothing.
    keys = {
        tag.get("name"): variable[1]
        for tag in root.iter("Text")
        if (variable := re.fullmatch(r"\$([\w.-]+)", tag.get("value", ""))) and tag.get("valueType") != "url"
    }
    fields = []
    for tag in root.iter("Labels"):
        labels = {
            name: label.get("alias") or label.attrib["value"]
            for label in _labels(tag)
            if (name := _findable_name(label, tagger))
        }
        if labels and (to_name := tag.get("toName", "")) in keys:
            fields.append(
                LabelledField(tag.get("name", ""), to_name, keys[to_name], labels, tagger.search(labels.keys()))
            )
    if not fields:
        raise InerdError(
            'the labelling config needs a Labels tag for a Text tag such as <Text name="text" value="$text"/>, '
            f"with a label that the model can find. Its types are: {', '.join(tagger.types)}."
        )
    return fields


def _labels(tag: Element) -> list[Element]:
    return [label for label in tag.iter("Label") if label.get("value")]


def _findable_name(label: Element, tagger: Tagger) -> str | None:
    for name in filter(None, (label.get("value"), label.get("alias"))):
        try:
            tagger.search([name])
        except InerdError:
            continue
        return name
    return None
