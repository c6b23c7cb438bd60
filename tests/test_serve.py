"""`inerd serve` over real sockets: the API, its guards, Label Studio's protocol, the page and the command."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from tagging import save_tagging_model

from inerd_train import Tagger
from inerd_train.cli import main
from inerd_train.serving import admission
from inerd_train.serving.serve_settings import ServeSettings
from inerd_train.serving.server import http_server, listen
from inerd_train.serving.shared_decoder import SharedDecoder

TEXT = "🎉🎉 Ada met Bob in Rome. 👩‍🔬 Acme hired <b>Eve</b> & Joe."
HUGE = "Ada met Bob in Rome. " * 20_000
TOKEN = "open-sesame-4711"
JSON = {"Content-Type": "application/json"}
CONFIG = """<View>
  <Labels name="ner" toName="doc">
    <Label value="Person" alias="P"/><View><Label value="LOC"/></View><Label value="ORG"/><Label value="Spaceship"/>
  </Labels>
  <Text name="doc" value="$body"/>
  <Choices name="mood" toName="doc"><Choice value="good"/></Choices>
</View>"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tagging_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def reference(model):
    return Tagger.from_pretrained(model, precision="float32")


@pytest.fixture
def tagger(model):
    return Tagger.from_pretrained(model, precision="float32")


@contextmanager
def serving(tagger, token="", **flags):
    settings = ServeSettings(model="tiny", port=0, **flags)
    with listen(settings, token) as listener, SharedDecoder(tagger.decoder) as decoder:
        server = http_server(tagger, decoder, "v1", settings, token)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def url(model):
    with serving(Tagger.from_pretrained(model, precision="float32")) as url:
        yield url


def tag(url, texts=("Ada left.",), headers=None, **question):
    return requests.post(f"{url}/tag", json={"texts": texts, **question}, headers=headers, timeout=60)


def begin_post(url, body, length=None):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/tag", body, JSON | {"Content-Length": str(length or len(body))})
    return connection


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_concurrent_answers_are_those_of_tag(url, reference):
    questions = [{}, {"types": ["location", "PER"]}, {"types": {"person": ""}}, {"threshold": 0.2}] * 2
    texts = [TEXT, "", "Half a pair \ud83d of Rome\x00."]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda question: tag(url, texts, **question).json(), questions))
    assert answers[0]["entities"][0]
    for question, answer in zip(questions, answers, strict=True):
        expected = [
            [e._asdict() | {"score": pytest.approx(e.score, abs=1e-3)} for e in entities]
            for entities in reference.tag(texts, **question)
        ]
        assert answer == {"entities": expected}
    assert "not learnt to read descriptions" in tag(url, types={"person": "a human being"}).json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"text": "private"}', "texts: Field required"),
        ('{"texts": "private"}', "valid list"),
        ('{"texts": ["private"], "a": 1, "b": 2, "c": 3}', "only fields are texts, types, threshold"),
        ('{"texts": ["private", 3]}', "texts.1"),
        ('{"texts": ["private"], "threshold": NaN}', "threshold"),
        ('{"texts": ["private"], "types": []}', "0 types"),
        ('{"texts": ["private"], "types": {"person": 3}}', "valid string"),
        ('{"texts": ["private"], "types": ["ship\\ud83d"]}', "cannot find"),
        ('{"texts": ["private"', "JSON"),
        pytest.param(json.dumps({"texts": [""] * 10_001}), "10000", id="many texts"),
    ],
)
def test_a_bad_request_is_told_the_cause(url, body, cause):
    answer = requests.post(f"{url}/tag", body, headers=JSON)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert "private" not in answer.text


def test_health_and_openapi_but_no_page_with_foreign_scripts(url):
    assert requests.get(f"{url}/health").json() == {"status": "UP"}
    schemas = requests.get(f"{url}/openapi.json").json()["components"]["schemas"]
    assert list(schemas["Entity"]["properties"]) == ["start", "end", "text", "type", "score"]
    assert [requests.get(f"{url}/{page}").status_code for page in ("docs", "redoc")] == [404, 404]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example:1", "Origin": "http://rebound.example:1"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_without_a_token_other_sites_are_kept_out(url, headers, status):
    assert tag(url, headers=headers).status_code == status


def test_a_token_is_needed_once_set(tagger):
    with serving(tagger, TOKEN) as url:
        for wrong in (None, "Bearer", "Bearer x", f"Bearer {TOKEN}x", "Bearer é", "Basic a", f"Other {TOKEN}"):
            assert tag(url, headers={"Authorization": wrong}).status_code == 401
        assert tag(url, headers={"Authorization": f"Bearer {TOKEN}", "Host": "ner.example"}).status_code == 200
        for path in ("setup", "predict", "highlight"):
            assert requests.post(f"{url}/{path}", json={}).status_code == 401
        # As Label Studio does: Basic credentials with every call but its webhooks.
        health = [requests.get(f"{url}/health", auth=auth).status_code for auth in (None, ("a", TOKEN), ("a", "b"))]
        assert health == [200, 200, 401]
        assert requests.post(f"{url}/setup", json={"schema": CONFIG}, auth=("anyone", TOKEN)).status_code == 200
        assert requests.post(f"{url}/webhook", json={"action": "PROJECT_UPDATED"}).status_code == 200


def test_a_large_or_stalled_body_is_refused(tagger, monkeypatch):
    monkeypatch.setattr(admission, "BODY_PAUSE_SECONDS", 0.5)
    with serving(tagger, max_body_bytes=1000, max_queue_bytes=1) as url:
        declared = begin_post(url, b"", length=10**12).getresponse()
        assert (declared.status, b"1,000 bytes" in declared.read()) == (413, True)
        assert requests.post(f"{url}/tag", iter([b" " * 600] * 2), headers=JSON).status_code == 413
        assert begin_post(url, b"{", length=20).getresponse().status == 408
        assert requests.post(f"{url}/tag", iter([b'{"texts":', b"[]}"]), headers=JSON).json() == {"entities": []}


def test_a_full_queue_refuses_and_a_hang_up_frees_it_and_the_decoder(tagger):
    added, add = [], tagger.decoder.add
    tagger.decoder.add = lambda request: (added.append(request), add(request))
    with serving(tagger, max_queue_bytes=len(HUGE) + 10_000) as url:
        huge = begin_post(url, json.dumps({"texts": [HUGE]}))
        wait_for(lambda: added)
        refused = tag(url, [" " * 20_000])
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert tag(url).ok
        huge.close()
        wait_for(lambda: tag(url, [" " * 20_000]).ok and not tagger.decoder.busy)
    assert len(added) < 5_000


def test_a_fault_gives_500_and_logs_no_text(tagger, caplog, capfd):
    def failing(request):
        raise ValueError(TEXT)

    with serving(tagger) as url:
        tagger.decoder.add = failing
        answer = tag(url, [TEXT])
        del tagger.decoder.add
        assert tag(url).ok
    assert answer.status_code == 500
    assert "ValueError" in caplog.text
    assert "Rome" not in caplog.text + answer.text + "".join(capfd.readouterr())


def test_label_studio_gets_its_own_names_and_labels(url, reference):
    project = {
        "project": "1.1700000000",
        "hostname": "http://localhost:8080",
        "access_token": "x",
        "extra_params": None,
    }
    assert requests.post(f"{url}/setup", json=project | {"schema": CONFIG}).json() == {"model_version": "v1"}
    tasks = [{"id": 1, "data": {"body": TEXT}}, {"id": 2, "data": {"$undefined$": TEXT}}, {"data": {"body": ""}}]
    question = {"tasks": tasks, "label_config": CONFIG, "params": {"login": None, "password": None, "context": None}}
    named, unnamed, empty = requests.post(f"{url}/predict", json=question).json()["results"]
    expected = [
        {"start": e.start, "end": e.end, "text": e.text, "labels": [e.type.replace("Person", "P")]}
        for e in reference.tag([TEXT], ["Person", "LOC", "ORG"])[0]
    ]
    assert expected
    assert (
        [region["value"] for region in named["result"]] == [region["value"] for region in unnamed["result"]] == expected
    )
    assert {(r["from_name"], r["to_name"], r["type"]) for r in named["result"]} == {("ner", "doc", "labels")}
    assert empty == {"result": [], "score": 0, "model_version": "v1"}


def test_label_studio_gets_each_labelled_field_in_one_prediction(url):
    labels = '<Label value="Human" alias="PER"/><Label value="LOC"/><Label value="ORG"/>'
    tags = (f'<Labels name="{n}s" toName="{n}">{labels}</Labels><Text name="{n}" value="$mail.{n}"/>' for n in "ab")
    question = {"tasks": [{"data": {"mail": {"a": TEXT, "b": TEXT}}}], "label_config": f"<View>{''.join(tags)}</View>"}
    (both,) = requests.post(f"{url}/predict", json=question).json()["results"]
    assert {(region["from_name"], region["to_name"]) for region in both["result"]} == {("as", "a"), ("bs", "b")}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("<View>", "not plain XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "not plain XML"),
        (CONFIG.replace("<Text ", '<Text valueType="url" '), "needs a Labels tag"),
        (CONFIG.replace('<Label value="', '<Label value="no '), "Its types"),
        (CONFIG.replace("$body", "$other"), "no text under 'other'"),
        ("<View>" + "<a/>" * 5000 + "</View>", "over 5,000 tags"),
    ],
    ids=range(6),
)
def test_a_config_that_cannot_work_is_refused(url, config, cause):
    answer = requests.post(f"{url}/predict", json={"tasks": [{"data": {"body": TEXT}}], "label_config": config})
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_the_page_in_a_browser(tagger, reference):
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("no Chromium or Chrome is on the PATH")
    text = TEXT + "\n<script>document.title = 'run'</script>"
    with serving(tagger, TOKEN) as url, sync_playwright() as playwright:
        page, fetched = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url)

        def submit(label, value, status):
            page.get_by_label(label).fill(value)
            page.get_by_role("button").click()
            expect(page.get_by_role("status")).to_contain_text(status, timeout=60_000)

        submit("Text", text, "needs its token")
        submit("Token", "guess", "token is wrong")
        submit("Token", TOKEN, "entities")
        submit("Types", "<i>ship</i>", "cannot find '<i>ship</i>'")
        submit("Types", "person, location, organisation,", "entities")
        shown = page.frame_locator("iframe")
        assert shown.locator("p").text_content() == text
        marks = [(mark.text_content(), mark.get_attribute("data-label")) for mark in shown.locator("mark").all()]
    assert marks == [(e.text, e.type) for e in reference.tag([text], ["person", "location", "organisation"])[0]] != []
    assert all(address.startswith(url) for address in fetched)


def test_what_cannot_work_is_refused_before_the_model_is_looked_for(monkeypatch):
    def refusal(*flags):
        with pytest.raises(SystemExit) as stop:
            main(["serve", "--model=no/such/model", *flags])
        return str(stop.value)

    monkeypatch.delenv("INERD_TOKEN", raising=False)
    assert "needs a token" in refusal("--host=0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(f"--port={taken.getsockname()[1]}")
    monkeypatch.setenv("INERD_TOKEN", "two wörds")
    assert "ASCII" in refusal()
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "needs fastapi, which this install lacks. Run: pip install 'fastapi>=" in refusal()


def test_the_command_finishes_its_work_on_sigterm_and_logs_nothing_private(model, monkeypatch):
    monkeypatch.setenv("INERD_TOKEN", TOKEN)
    monkeypatch.setitem(JSON, "Authorization", f"Bearer {TOKEN}")
    command = [sys.executable, "-m", "inerd_train", "serve", f"--model={model}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("Serving on")).split()[-1]
            body = json.dumps({"texts": ["Ada met Bob in Rome."] * 50}).encode()
            in_flight = begin_post(url, body[:-1], len(body))
            assert requests.get(f"{url}/health?Rome={TOKEN}").ok
            process.send_signal(signal.SIGTERM)
            wait_for(lambda: refuses(in_flight.port))
            in_flight.send(body[-1:])
            assert len(json.load(in_flight.getresponse())["entities"]) == 50
            assert process.wait(60) == -signal.SIGTERM
        finally:
            process.kill()
        assert process.stdout.read() == ""


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0
