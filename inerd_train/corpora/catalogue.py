"""The built-in corpora: their types, sizes, licences and pinned sources."""

from collections.abc import Iterable
from typing import NamedTuple

from inerd_train.corpora.folders import SPLITS

NAMES = ("conll2003", "conllpp", "ontonotes5", "fewnerd", "wnut17", "jnlpba", "ncbi_disease", "finer_ord")
"""The paper's eight, which `all` stands for."""
ZERO_SHOT = (
    *(f"crossner_{domain}" for domain in ("ai", "literature", "music", "politics", "science")),
    *("mit_movie", "mit_restaurant"),
)
"""The seven on which papers score types that a model was not trained on."""
GROUPS = {"all": NAMES, "zero-shot": ZERO_SHOT}
MISC = "misc"
"""CrossNER's label for all other names, which some papers leave out."""


class Source(NamedTuple):
    """Sizes, paths and checksums are in the order train, validation, test. A split without a path does not exist."""

    host: str
    repository: str
    revision: str
    paths: tuple[str, str, str]
    """Several files of one split are separated by spaces."""
    sha256: tuple[str, ...] = ()
    """Without checksums, a download is checked by its number of sentences."""


class Entry(NamedTuple):
    types: dict[str, str]
    absent_types: tuple[str, ...]
    sentences: tuple[int, int, int]
    tokens_per_sentence: int
    """With its answer, in the training split under SmolLM2's tokenizer. It serves estimates."""
    licence: str
    credit: str
    source: Source
    tag_names: tuple[str, ...] = ()
    """The tag of each integer, for copies that number their tags."""
    tag_field: str | None = None
    renamed: tuple[tuple[str, str], ...] = ()
    """Labels that some copies spell differently, each with the corpus's own."""
    repeats: str | None = None
    """The corpus whose text this one shares."""
    wordings: tuple[str, ...] = ("general",)

    @property
    def splits(self) -> list[str]:
        return [split for split, path in zip(SPLITS, self.source.paths, strict=True) if path]


def expanded(names: Iterable[str]) -> list[str]:
    """With the members of `all` and `zero-shot` in their place."""
    return [each for name in names for each in GROUPS.get(name, [name])]


def _iob_names(labels: str) -> tuple[str, ...]:
    return ("O", *(f"{position}-{label}" for label in labels.split() for position in "BI"))


_GENERAL = {"PER": "person", "ORG": "organisation", "LOC": "location"}
_LABORATORY = ("cell line", "RNA")

_ONTONOTES_TYPES = {
    "PERSON": "person",
    "NORP": "nationality or group",
    "FAC": "facility",
    "ORG": "organisation",
    "GPE": "country or city",
    "LOC": "natural place",
    "PRODUCT": "product",
    "DATE": "date",
    "TIME": "time",
    "PERCENT": "percent",
    "MONEY": "money",
    "QUANTITY": "quantity",
    "ORDINAL": "ordinal",
    "CARDINAL": "number",
    "EVENT": "event",
    "WORK_OF_ART": "creative work",
    "LAW": "law",
    "LANGUAGE": "language",
}

# In code-point order, which is also the order of the integer tags.
_FEWNERD_TYPES = {
    "art-broadcastprogram": "broadcast",
    "art-film": "film",
    "art-music": "music",
    "art-other": "other art",
    "art-painting": "painting",
    "art-writtenart": "written work",
    "building-airport": "airport",
    "building-hospital": "hospital",
    "building-hotel": "hotel",
    "building-library": "library",
    "building-other": "other building",
    "building-restaurant": "restaurant",
    "building-sportsfacility": "stadium",
    "building-theater": "theatre",
    "event-attack/battle/war/militaryconflict": "war",
    "event-disaster": "disaster",
    "event-election": "election",
    "event-other": "other event",
    "event-protest": "protest",
    "event-sportsevent": "sports event",
    "location-GPE": "country or city",
    "location-bodiesofwater": "water",
    "location-island": "island",
    "location-mountain": "mountain",
    "location-other": "other location",
    "location-park": "park",
    "location-road/railway/highway/transit": "route",
    "organization-company": "company",
    "organization-education": "school",
    "organization-government/governmentagency": "government",
    "organization-media/newspaper": "media",
    "organization-other": "other organisation",
    "organization-politicalparty": "party",
    "organization-religion": "religion",
    "organization-showorganization": "band",
    "organization-sportsleague": "league",
    "organization-sportsteam": "team",
    "other-astronomything": "astronomy",
    "other-award": "award",
    "other-biologything": "biology",
    "other-chemicalthing": "chemical",
    "other-currency": "currency",
    "other-disease": "disease",
    "other-educationaldegree": "degree",
    "other-god": "god",
    "other-language": "language",
    "other-law": "law",
    "other-livingthing": "species",
    "other-medical": "medicine",
    "person-actor": "actor",
    "person-artist/author": "artist",
    "person-athlete": "athlete",
    "person-director": "director",
    "person-other": "other person",
    "person-politician": "politician",
    "person-scholar": "scholar",
    "person-soldier": "soldier",
    "product-airplane": "aircraft",
    "product-car": "car",
    "product-food": "food",
    "product-game": "game",
    "product-other": "other product",
    "product-ship": "ship",
    "product-software": "software",
    "product-train": "train",
    "product-weapon": "weapon",
}

_CONLL_SHA256 = (
    "213953b5522fb7924802d883e50f027b2c6ffb5d4d0e63368ed82909f9b60423",
    "c02eb19809eafb83998326a0481942eb37d96f31826ae387cfe8773699969f5b",
)
_CONLL = Entry(
    types={**_GENERAL, "MISC": "miscellaneous"},
    absent_types=_LABORATORY,
    sentences=(14041, 3250, 3453),
    tokens_per_sentence=34,
    licence="Reuters copyright, research agreement",
    credit="Tjong Kim Sang and De Meulder 2003",
    source=Source(
        "github",
        "pfliu-nlp/Named-Entity-Recognition-NER-Papers",
        "f0390ec3936f6ab2eb2bf3dec0420f3b0a6d0246",
        ("ner_dataset/CoNLL2003/train.txt", "ner_dataset/CoNLL2003/dev.txt", "ner_dataset/CoNLL2003/test.txt"),
        (*_CONLL_SHA256, "dc4ac7f3d6d01a6bec59261814561da3b287b6b493b97d1f69c580b52ec1831b"),
    ),
    tag_names=_iob_names("PER ORG LOC MISC"),
)
_ONTONOTES = Entry(
    types=_ONTONOTES_TYPES,
    absent_types=_LABORATORY,
    sentences=(115812, 15680, 12217),
    tokens_per_sentence=30,
    licence="LDC user agreement (LDC2013T19)",
    credit="Weischedel et al. 2013; split by Pradhan et al. 2013",
    source=Source(
        "github",
        "yuchenlin/OntoNotes-5.0-NER-BIO",
        "c062f53cbd9166f2d4a5a080289401e62c76f1d1",
        ("onto.train.ner", "onto.development.ner", "onto.test.ner"),
        (
            "5bbdc1eb6f7b04462fbbbb050887c03158fcabc84b624b3aee2fa1b8ae47cdbf",
            "7d94c5c57f36206d93a23444818b80c6461146119f5cc411d0d4fd95ab591918",
            "0e5b937cb406116a32418301209fffd3ab78d4e83697a73fb21e515c4eec91a4",
        ),
    ),
)
_ONTONOTES_SMALL_TAGS = (
    "O B-CARDINAL B-DATE I-DATE B-PERSON I-PERSON B-NORP B-GPE I-GPE B-LAW I-LAW B-ORG I-ORG B-PERCENT I-PERCENT "
    "B-ORDINAL B-MONEY I-MONEY B-WORK_OF_ART I-WORK_OF_ART B-FAC B-TIME I-CARDINAL B-LOC B-QUANTITY I-QUANTITY "
    "I-NORP I-LOC B-PRODUCT I-TIME B-EVENT I-EVENT I-FAC B-LANGUAGE I-PRODUCT I-ORDINAL I-LANGUAGE"
)
_NOT_IN_ABSTRACTS = ("money", "politician", "athlete", "airport", "sports event", "election")

CATALOGUE = {
    "conll2003": _CONLL,
    "conllpp": _CONLL._replace(
        licence="corrections Apache-2.0; text Reuters copyright, research agreement",
        credit="Wang et al. 2019, correcting Tjong Kim Sang and De Meulder 2003",
        source=Source(
            "github",
            "ZihanWangKi/CrossWeigh",
            "77d0c2dbf1a039211426f0fecb11daabba8e7bd1",
            ("data/conllpp_train.txt", "data/conllpp_dev.txt", "data/conllpp_test.txt"),
            (*_CONLL_SHA256, "4eb3b5114787d0df24087e9c9dfc956abf4cfd5e201bc1056b48ff4f7b37c0e8"),
        ),
        repeats="conll2003",
    ),
    "ontonotes5": _ONTONOTES,
    "fewnerd": Entry(
        types=_FEWNERD_TYPES,
        # Its 66 types leave nothing that Wikipedia does not mention or that is not close to one of them.
        absent_types=(),
        sentences=(131767, 18824, 37648),
        tokens_per_sentence=51,
        licence="CC BY-SA 4.0",
        credit="Ding et al. 2021",
        source=Source(
            "hub",
            "DFKI-SLT/few-nerd",
            "205f3e9c9f3577ea2561d43f2f62dc249ab92d5b",
            (
                "supervised/train-00000-of-00001.parquet",
                "supervised/validation-00000-of-00001.parquet",
                "supervised/test-00000-of-00001.parquet",
            ),
            (
                "6ccb192b1accd3d1754db2244d18ddf64040357fb5b9076a338ec421a72d7d61",
                "d502de918f2a6510179e64bc8b7cfff4e28999188e308f8b0fe75bd71844da66",
                "b7ad746fcbeb68fcc235ba7142d7c3723ea2dc39930089e947284defecf300c6",
            ),
        ),
        tag_names=("O", *_FEWNERD_TYPES),
        tag_field="fine_ner_tags",
    ),
    "wnut17": Entry(
        types={
            "person": "person",
            "location": "location",
            "corporation": "company",
            "group": "group",
            "product": "product",
            "creative-work": "creative work",
        },
        absent_types=(*_LABORATORY, "cell type"),
        sentences=(3394, 1009, 1287),
        tokens_per_sentence=36,
        licence="CC BY 4.0",
        credit="Derczynski et al. 2017",
        source=Source(
            "github",
            "leondz/emerging_entities_17",
            "e52a2d2a71ac1a051ca2d532eef28653c5c02603",
            ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"),
            (
                "731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5",
                "e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8",
                "2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0",
            ),
        ),
        tag_names=_iob_names("corporation creative-work group location person product"),
    ),
    "jnlpba": Entry(
        types={"protein": "protein", "DNA": "DNA", "RNA": "RNA", "cell_type": "cell type", "cell_line": "cell line"},
        absent_types=_NOT_IN_ABSTRACTS,
        sentences=(16807, 1739, 3856),
        tokens_per_sentence=60,
        licence="CC BY 3.0, corpus annotations (c) GENIA Project; abstracts under PubMed terms",
        credit="GENIA Project; Collier et al. 2004; validation split by Crichton et al. 2017",
        source=Source(
            "github",
            "BaderLab/Biomedical-Corpora",
            "16a661de8ed604dc71da0fcd3d29fcf3bc2ab5ce",
            (
                "corpora/NER/CoNLL/BIO/JNLPBA_BIO/train.tsv",
                "corpora/NER/CoNLL/BIO/JNLPBA_BIO/valid.tsv",
                "corpora/NER/CoNLL/BIO/JNLPBA_BIO/test.tsv",
            ),
            (
                "c54f80111b53cb0b02f7bf778397aaa80c4a9f4042348d2750880e5603f4885a",
                "33488c4b7645d498c7022a973ca8bbd5c22baf5043f7ec1c1efc856414683a21",
                "790fdafde6c220956f81145fbcb6297e251be8b12aeaa1b1067b806d7cc0a543",
            ),
        ),
        tag_names=_iob_names("DNA protein cell_type cell_line RNA"),
        renamed=(("PRGE", "protein"), ("CLTP", "cell_type"), ("CLLN", "cell_line")),
    ),
    "ncbi_disease": Entry(
        types={"Disease": "disease"},
        absent_types=_NOT_IN_ABSTRACTS,
        sentences=(5432, 923, 940),
        tokens_per_sentence=40,
        licence="public domain (US Government work)",
        credit="Doğan et al. 2014",
        source=Source(
            "github",
            "spyysalo/ncbi-disease",
            "5a266c6fc76fb2b5184cfa397ff0a5ecdb133aec",
            ("conll/train.tsv", "conll/devel.tsv", "conll/test.tsv"),
            (
                "5f87b0de649eccff21e6d6e49e304aace808056ecae55225ea31602192517be9",
                "b4e1e7efcc2a35047bf2f3d281648357470e674f555d4a26a0049ac37d59cc61",
                "8f088ce45dc4746592188f9e69de3d89d87f3bb8f0ed8c4a287d018123fa148d",
            ),
        ),
        tag_names=_iob_names("Disease"),
    ),
    "finer_ord": Entry(
        types=_GENERAL,
        absent_types=_LABORATORY,
        sentences=(3262, 402, 1075),
        tokens_per_sentence=38,
        licence="CC BY-NC 4.0",
        credit="Shah et al. 2023",
        source=Source(
            "github",
            "gtfintechlab/FiNER-ORD",
            "3c41d89adb1a4becd1b47f52ddd7a72454249c3a",
            ("data/train/train.csv", "data/train/val.csv", "data/test/test.csv"),
            (
                "12d81f719a58b0f78866a4ce6640195b6d9eb4d82f33194fa368ae1e7b599ac9",
                "9cad96d9719569db9f7de843f23461bd37884e283ec3a07e211319d3a275ee97",
                "51d305cb7e4431592a6880fe1c88b7b7ce35026f4249ce22d2d9cd84b4150b5b",
            ),
        ),
        tag_names=_iob_names("PER LOC ORG"),
    ),
    "ontonotes5_small": _ONTONOTES._replace(
        sentences=(59924, 8528, 8262),
        source=Source(
            "hub",
            "tner/ontonotes5",
            "main",
            (" ".join(f"dataset/train0{part}.json" for part in range(4)), "dataset/valid.json", "dataset/test.json"),
        ),
        tag_names=tuple(_ONTONOTES_SMALL_TAGS.split()),
        repeats="ontonotes5",
    ),
}


_SPELT_OUT = {
    "academicjournal": "academic journal",
    "astronomicalobject": "astronomical object",
    "chemicalcompound": "chemical compound",
    "chemicalelement": "chemical element",
    "literarygenre": "literary genre",
    "metrics": "metric",
    MISC: "miscellaneous",
    "musicalartist": "musical artist",
    "musicalinstrument": "musical instrument",
    "musicgenre": "music genre",
    "politicalparty": "political party",
    "programlang": "programming language",
    "RATINGS_AVERAGE": "average rating",
    "Restaurant_Name": "restaurant name",
}


def _spelt_out(labels: str) -> dict[str, str]:
    return {label: _SPELT_OUT.get(label, label.lower()) for label in labels.split()}


def _crossner(domain: str, labels: str, sentences: tuple[int, int, int], sha256: tuple[str, ...]) -> Entry:
    paths = f"ner_data/{domain}/train.txt", f"ner_data/{domain}/dev.txt", f"ner_data/{domain}/test.txt"
    source = Source("github", "zliucr/CrossNER", "2e7ba2a7798c961e3f29fbc51252c5a8d40224bf", paths, sha256)
    licence = "repository MIT; Wikipedia text"
    return Entry(_spelt_out(labels), (), sentences, 90, licence, "Liu et al. 2021", source, wordings=("crossner",))


def _mit(domain: str, labels: str, sentences: tuple[int, int, int], sha256: tuple[str, ...]) -> Entry:
    paths = f"data/MIT/{domain}/train.txt", "", f"data/MIT/{domain}/test.txt"
    source = Source("github", "andrewzamai/SLIMER", "cd212dc445e1b5d0c0b4ea901393fa2d0e7b8b14", paths, sha256)
    credit = "MIT CSAIL; Liu et al. 2013"
    return Entry(_spelt_out(labels), (), sentences, 25, "none stated", credit, source, wordings=(f"mit_{domain}",))


CATALOGUE |= {
    "crossner_ai": _crossner(
        "ai",
        "algorithm conference country field location metrics misc "
        "organisation person product programlang researcher task university",
        (100, 350, 431),
        (
            "484217a660f52927bd5157507c22fc103b36306364329f62f80fc8acb897b187",
            "b47ffda6de5901a454a873feac1bebe782e54ce7edf9deb729cab3d769212eee",
            "7595ad386e0a98067100fe47f86811b38867a236011fee97cfaa90f778c37bcf",
        ),
    ),
    "crossner_literature": _crossner(
        "literature",
        "award book country event literarygenre location magazine misc organisation person poem writer",
        (100, 400, 416),
        (
            "0647e403a85040742c2f4041cf002146a81aa2e13adda19d0e82a8bcd493c18b",
            "99281a51943cf7e3c2a58b3dc45c0e5ab6d329624ebf2ba6b4801c428396162f",
            "77267f8b3e8afe993865c64cfc605f65671f6a0ac9cba65de970f12180fed20e",
        ),
    ),
    "crossner_music": _crossner(
        "music",
        "album award band country event "
        "location misc musicalartist musicalinstrument musicgenre organisation person song",
        (100, 380, 465),
        (
            "3774c38e0ebbeb4b98dbfae137071e4911e8764cdb7f247599009841f68d9fb5",
            "e256f1949df52a61a3bb60095a0f41c1060843f1014b0f3d22d8371611b72e78",
            "c66e345f959ac65593f76c6b1bd8c6d75f2a6f0bc197389b2e6700d101fd094c",
        ),
    ),
    "crossner_politics": _crossner(
        "politics",
        "country election event location misc organisation person politicalparty politician",
        (200, 541, 651),
        (
            "1d8be31abb58463349496fe21b13d70114cf015294a9ff9cce77af9b83e8aa84",
            "4f1f30eb832f4c5fe474f67ca45e875d863bddf0bbe432262d272ef13639fa8f",
            "05cadc5e129d394f7f92b4a052cf4b6ea4c60878d32a833e500cf046c297455f",
        ),
    ),
    "crossner_science": _crossner(
        "science",
        "academicjournal astronomicalobject award chemicalcompound chemicalelement country discipline enzyme "
        "event location misc organisation person protein scientist theory university",
        (200, 450, 543),
        (
            "8f6a26096cc7be6790b5790bf5f5b5c8928d8b73d4632e7d45dc8bffad0504ac",
            "87ec141c7b41b3b52ec861737c4030d65c6e53954ed3d8106baca8603bbf8f24",
            "3616d59d4d2b9dbf4c1126f8d8ba47ff97886223c95f93649bfd527343e64ced",
        ),
    ),
    "mit_movie": _mit(
        "movie",
        "ACTOR CHARACTER DIRECTOR GENRE PLOT RATING RATINGS_AVERAGE REVIEW SONG TITLE TRAILER YEAR",
        (9775, 0, 2443),
        (
            "54476e62b49a6e7d94ca90453d69d915b3ddd643f4dd1bc88e90925497e3e500",
            "",
            "1ea18295608a74cde6503e4db153a0d36678fad6a1f0a590ccb447592fe87556",
        ),
    ),
    "mit_restaurant": _mit(
        "restaurant",
        "Amenity Cuisine Dish Hours Location Price Rating Restaurant_Name",
        (7660, 0, 1521),
        (
            "7c7922dd4704d4a488b5704f9ca7505b5940dfe43aa13143925860dd81b4c100",
            "",
            "ad8c6816b9100e8becdaa1c29ecbe2552ee214a9dffa4f1c3ce255cfa6c72efa",
        ),
    ),
}
