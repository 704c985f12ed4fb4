"""The report and the review page in a browser, and the review server's guards."""

import http.client
import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import blobs, read_csv, save_benchmark, sentences
from playwright.sync_api import expect, sync_playwright

import fewlabel
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Items, Layout
from fewlabel.labeling.review.server import Server
from fewlabel.labeling.review.session import Session
from fewlabel.models.kinds.previews import small_previews

HOSTILE = "<img src=x onerror=console.error(1)></script>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.errors, page.fetched = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or page.fetched.append(request.url))
    yield page
    page.close()


def open_offline(page, path):
    page.context.set_offline(True)
    page.goto(Path(path).absolute().as_uri())
    assert (page.errors, page.fetched) == ([], [])


def test_a_report_on_photos_is_whole_and_is_rebuilt_from_the_run_alone(page, command, photos, encoder):
    fewlabel.fit(photos, "run", encoder=encoder, steps=30, test="held_out")
    first = Path("run/report.html").read_bytes()
    for folder in (photos, "held_out", "cache"):
        shutil.rmtree(folder)
    Path("run/report.html").unlink()
    assert command("report", "run")[0] == 0
    assert Path("run/report.html").read_bytes() == first

    open_offline(page, "run/report.html")
    expect(page.locator(".big")).to_have_text("100.0%")
    expect(page.locator(".js-plotly-plot")).to_have_count(8)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth === 72).length") >= 9
    page.locator("#chart-map .point").first.hover(force=True)
    expect(page.locator("#tip img")).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_users_names_and_texts_stay_text(page, text_encoder):
    texts, topics = sentences(40)
    texts, topics = [f"{text} {HOSTILE}" for text in texts], [topic + HOSTILE for topic in topics]
    fewlabel.fit((texts, topics[:6] + [None] * 34), "run", encoder=text_encoder, steps=20, test=(texts, topics))
    open_offline(page, "run/report.html")
    assert page.locator("img").count() == 0
    assert page.locator(".class h3").first.text_content().endswith(HOSTILE)
    assert page.locator(".class .item").first.text_content().strip().endswith(HOSTILE)
    assert "<img src=x" in page.locator("#chart-confusion .ytick text").first.text_content()


def test_a_recordings_preview_plays(page):
    soundfile.write("tone.wav", np.sin(np.arange(60_000) / 5), 8000)
    (preview,) = small_previews(Items(["tone"], [None], [Path("tone.wav")], Layout("audio")), [0], Reporter()).values()
    script = (
        "src => new Promise(done => { const audio = new Audio(src); audio.onloadeddata = () => done(audio.duration) })"
    )
    assert page.evaluate(script, preview) == pytest.approx(4, abs=0.3)


def test_the_bench_page_and_figures(page, command):
    save_benchmark("data")
    options = "--data", "data", "--out", "out", "--steps", 30, "--seeds", 2, "--methods", "supervised,cgmatch"
    assert command("bench", "cifar10-40-head", *options)[0] == 0
    open_offline(page, "out/results.html")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") == 5
    assert [file.read_bytes()[:4] for file in Path("out/figures").glob("*.pdf")] == [b"%PDF"] * 5


@contextmanager
def reviewing(page):
    """The command in a process of its own, which is killed without warning at the end."""
    with subprocess.Popen(
        [sys.executable, "-m", "fewlabel", "review", "run"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            page.goto(process.stdout.readline().split()[-1])
            expect(page.locator("#id")).not_to_be_empty()
            yield
        finally:
            process.kill()


def press(page, key, status):
    """Returns the id of the item that was on the screen."""
    name = page.locator("#id").text_content()
    page.keyboard.press(key)
    expect(page.locator("body")).to_have_attribute("data-busy", "false", timeout=120_000)
    expect(page.locator("#status")).to_contain_text(status)
    return name


def test_label_kill_restart_and_refit_with_nothing_lost(page, photos, encoder):
    fewlabel.fit(photos, "run", encoder=encoder, steps=30)
    originals = {path: path.read_bytes() for path in photos.rglob("*.*")}
    with reviewing(page):
        page.wait_for_function("() => document.querySelector('#item img').naturalWidth > 0")
        accepted = press(page, "Enter", "Saved as")
        corrected = press(page, "1", "Saved as blue")
        press(page, "u", "Taken back")
        assert press(page, "2", "Saved as green") == corrected
        skipped = press(page, "s", "Skipped")
        page.keyboard.type("n=teal")
        new = press(page, "Enter", "Saved as =teal")
        assert page.errors == []
    press(page, "1", "Not saved")

    expected = {accepted: accepted.split("/")[1].split("-")[0], corrected: "green", skipped: "", new: "'=teal"}
    assert {row["id"]: row["label"] for row in read_csv(Path("run/answers.csv"))} == expected
    with reviewing(page):
        expect(page.locator("#counts")).to_have_text("4 answered, 3 waiting for a refit.")
        press(page, "c", "")
        expect(page.locator("#accept")).to_be_hidden()
        checked = press(page, "3", "Saved as red")
        press(page, "l", "")
        press(page, "r", "Refitted")
        expect(page.locator("#estimate")).to_contain_text("of 1 checked. Before the refit")
        expect(page.locator("#counts")).to_have_text("4 answered, 0 waiting for a refit.")
    given = {row["id"]: row["given_label"] for row in read_csv(Path("run/predictions.csv"))}
    assert {name: given[name] for name in [*expected, checked]} == expected | {checked: ""}
    assert {path: path.read_bytes() for path in photos.rglob("*.*")} == originals


def test_the_server_answers_only_its_own_page_and_serves_only_the_runs_items(photos, encoder):
    fewlabel.fit(photos, "run", encoder=encoder, steps=3)
    shutil.copy("held_out/red/0.png", photos / "blue/1.jpg")
    with Server(Session(Path("run"), Reporter()), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def status(path, body=None, secret=server.secret, **headers):
            connection = http.client.HTTPConnection(*server.server_address)
            connection.request("POST" if body else "GET", f"/{secret}/{path}", body and json.dumps(body), headers)
            return connection.getresponse().status

        answer = {"do": "answer", "mode": "label", "id": "blue/0.jpg", "label": "red"}
        try:
            assert server.server_address[0] == "127.0.0.1"
            assert [status(""), status("item/0")] == [200, 200]
            assert [status("item/0", secret="guess"), status("item/0", Host="example.test")] == [403, 403]
            assert [status("act", answer, Origin="http://example.test"), status("act", answer, secret="")] == [403, 403]
            assert {status(path) for path in ("item/1", "item/30", "item/-1", "item/../../settings.json", "model")} == {
                404
            }
            assert [status("act", answer | change) for change in ({"do": "x"}, {"id": "x"}, {"label": "red;blue"})] == [
                400,
                409,
                409,
            ]
            assert not Path("run/answers.csv").exists()
        finally:
            server.shutdown()


def test_a_suspect_label_comes_first_and_its_correction_wins():
    x, given, _ = blobs([40] * 3, labels=5)
    np.savez("data.npz", x=x, y=np.r_[2, given[1:]])
    fewlabel.fit("data.npz", "run", steps=30)
    session = Session(Path("run"), Reporter())
    assert session.view("label")["item"]["id"] == "0"
    session.answer("label", "0", "0")
    session.refit()
    assert read_csv(Path("run/predictions.csv"))[0]["given_label"] == "0"

    np.savez("data.npz", x=x[::-1], y=given)
    fewlabel.fit("data.npz", "run", steps=3, overwrite=True)
    assert Session(Path("run"), Reporter()).view("label")["answered"] == 1
    np.savez("data.npz", x=x + 1, y=given)
    fewlabel.fit("data.npz", "run", steps=3, overwrite=True)
    assert Session(Path("run"), Reporter()).view("label")["answered"] == 0
