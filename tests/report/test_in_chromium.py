import re
import shlex
from io import BytesIO
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pytest
from browser import CHROMIUM, chromium
from PIL import Image, ImageColor
from playwright.sync_api import expect

from adpipe.report import colours
from adpipe.study.files import read_table
from adpipe.workflows.inventory import Inventory

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on any console message, error, dialog, or request for anything but a file, in any tab."""
    context, faults = browser.new_context(offline=True), []
    for event in ("console", "weberror", "dialog", "requestfailed"):
        context.on(event, lambda fault: faults.append(fault))
    context.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request))
    yield context.new_page()
    context.close()
    assert not faults


def visit(page, study, name):
    page.goto((study.report_dir / name).as_uri())
    return " ".join(page.locator("main").inner_text().split())


def ticked(page):
    """Whom the ticks are on, once the command names the same people."""
    labels = [box.get_attribute("value") for box in page.locator("#quality input:checked").all()]
    assert page.locator("#ticked").inner_text() == (" ".join(labels) or "ID")
    return sorted(labels)


def press(page, key, then):
    """Press a key that leads to another page."""
    with page.expect_navigation(url=f"**/{then}.html"):
        page.keyboard.press(key)


def column(page, title):
    titles = page.locator(".sortable thead th").all_text_contents()
    index = next(index for index, name in enumerate(titles, 1) if name.startswith(title))
    return [cell.strip() for cell in page.locator(f".sortable tbody tr > :nth-child({index})").all_text_contents()]


@pytest.mark.parametrize("name", ["scanned", "analysed", "predicted"])
def test_a_copied_folder_has_every_page_picture_and_anchor(name, page, copy, request):
    study = copy(request.getfixturevalue(name))
    todo, ids, anchors = [study.report_file, study.report_dir / "memory.html"], {}, set()
    while todo:
        if (path := todo.pop()) in ids:
            continue
        page.goto(path.as_uri())
        ids[path] = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), path
        assert page.evaluate("document.querySelectorAll('[onerror], i, u').length") == 0, path
        for link in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
            target = Path(url2pathname(link.path))
            assert link.scheme == "file" and target.is_file() and target.is_relative_to(study.root), link
            todo += [target] * (target.suffix == ".html")
            anchors |= {(target, link.fragment)} if link.fragment else set()
    assert set(ids) == set(study.root.rglob("*.html"))
    assert anchors and all(anchor in ids[path] for path, anchor in anchors)


def test_the_quality_table_starts_with_the_worst_and_sorts_both_ways(page, scanned):
    page.goto((scanned.report_dir / "quality.html").as_uri())
    assert column(page, "Subject")[:2] == ["8", "9"]
    assert page.locator("tbody tr:has(.outlier) th").all_text_contents() == ["9"]
    for descending in (False, True):
        page.get_by_role("button", name="Noise").click()
        *values, failed = column(page, "Noise")
        assert values == sorted(values, key=float, reverse=descending) and failed == ""
    page.get_by_role("button", name="Subject").click()
    assert column(page, "Subject")[-3:] == ["8", "9", "10"]


def test_ticking_subjects_gives_a_command_that_excludes_them(page, scanned, copy, adpipe, monkeypatch):
    study = copy(scanned)
    page.goto((study.report_dir / "quality.html").as_uri())
    page.get_by_label("Exclude 9").check()
    page.get_by_label("Exclude =1+1").check()
    monkeypatch.chdir(study.root)
    adpipe(*page.locator("#exclude pre").inner_text().split()[1:])
    assert set(read_table(study.subjects_file).query("status == 'excluded'")["subject"]) == {"9", "=1+1"}


@pytest.mark.parametrize("way_back", ["history", "nav", "overview", "command", "reload", "new tab"])
def test_ticks_and_order_stay_after_sorting_and_a_visit_to_another_page(page, scanned, way_back):
    visit(page, scanned, "quality.html")
    page.get_by_role("button", name="Subject").click()
    order = column(page, "Subject")
    for subject in ("3", "4"):
        page.get_by_label(f"Exclude {subject}", exact=True).check()
    page.get_by_role("link", name="3", exact=True).click()
    page.wait_for_url("**/sub-3*")
    if way_back == "new tab":
        page, first = page.context.new_page(), page
        first.close()
        visit(page, scanned, "quality.html")
    elif way_back in ("history", "reload"):
        page.go_back()
    else:
        links = {"nav": ["Quality"], "command": ["the analysis again"]}
        for name in links.get(way_back, ["Overview", "Quality table and each subject's page"]):
            page.get_by_role("link", name=name, exact=True).click()
    page.wait_for_url("**/quality.html*")
    if way_back == "reload":
        page.reload()
    assert ticked(page) == ["3", "4"] and column(page, "Subject") == order
    page.get_by_role("button", name="Sort worst first").click()
    assert ticked(page) == ["3", "4"] and column(page, "Subject")[:2] == ["8", "9"]


def test_two_tabs_share_their_verdicts_and_another_study_does_not(page, scanned, copy):
    visit(page, scanned, "quality.html")
    other = page.context.new_page()
    visit(other, scanned, "subjects/sub-5.html")
    page.get_by_label("Exclude 3", exact=True).check()
    with other.expect_navigation():
        other.get_by_role("button", name="Reject").click()
    expect(page.get_by_label("Exclude 5", exact=True)).to_be_checked()
    assert ticked(page) == ["3", "5"]
    visit(page, copy(scanned), "quality.html")
    assert ticked(page) == []


def test_a_browser_that_refuses_storage_keeps_the_ticks_and_offers_no_verdict_that_would_be_lost(page, scanned):
    page.add_init_script('Object.defineProperty(window, "localStorage", { get() { throw new DOMException() } })')
    assert "lost when you leave" in visit(page, scanned, "quality.html")
    page.get_by_label("Exclude 3", exact=True).check()
    page.get_by_role("button", name="Subject").click()
    assert ticked(page) == ["3"]
    assert "lost when you leave" in visit(page, scanned, "subjects/sub-3.html")
    expect(page.get_by_role("button", name="Reject")).to_have_count(0)


AS_IN_FIREFOX = """
    CSS.supports = () => true;
    const shared = localStorage, own = JSON.parse(shared.getItem(location.pathname) ?? "{}");
    const setItem = (key, text) => (own[key] = text, shared.setItem(location.pathname, JSON.stringify(own)));
    Object.defineProperties(own, { getItem: { value: key => own[key] ?? null }, setItem: { value: setItem } });
    Object.defineProperty(window, "localStorage", { value: own });
    const listen = addEventListener;  // A busy browser's frame answers late.
    window.addEventListener = (type, act) => listen(type, type === "message" ? e => setTimeout(act, 300, e) : act);
"""


@pytest.mark.parametrize("script", ["", AS_IN_FIREFOX], ids=["one storage", "a storage for each file"])
def test_subjects_are_judged_by_keyboard_in_the_order_of_the_sorted_table(page, scanned, script):
    page.add_init_script(script)
    visit(page, scanned, "quality.html")
    page.get_by_role("button", name="Subject").click()
    page.get_by_role("link", name="6", exact=True).click()
    page.wait_for_url("**/sub-6*")
    for key, then in (("r", "7"), ("a", "8"), ("ArrowRight", "9"), ("R", "10"), ("ArrowLeft", "9")):
        press(page, key, f"sub-{then}")
        expect(page.locator("#place")).to_have_text(then)
    assert page.locator("#review [aria-pressed=true]").get_attribute("value") == "rejected"
    page.keyboard.press("u")
    page.keyboard.press("Control+a")
    press(page, "ArrowRight", "sub-10")
    press(page, "a", "quality")
    expect(page.locator("#progress")).to_have_text("2 accepted, 1 rejected, 6 to check.")
    assert ticked(page) == ["6"]
    first = page.locator("#quality tbody a").first.get_attribute("href")
    assert page.get_by_role("link", name="Check the next subject").get_attribute("href").endswith(Path(first).name)


def test_a_verdict_lapses_with_new_images_and_once_it_has_been_carried_out(page, scanned, copy, adpipe):
    study = copy(scanned)
    visit(page, study, "quality.html")
    for subject in "345":
        page.get_by_label(f"Exclude {subject}", exact=True).check()
    results = Inventory(study).subjects["3"]
    result = results.stored["change"].model_copy(update={"content": "another follow-up"})
    result.key = results.key(results.requests["change"], result.content)
    results.store.record(results.name("change"), result)
    for undo in ([], ["--undo"]):
        adpipe("exclude", study.root, "4", *undo)
        page.reload()
        assert ticked(page) == ["5"]


def test_every_column_can_be_reached_in_a_narrow_window_beside_the_ticks_ids_and_remarks(page, scanned):
    page.set_viewport_size({"width": 900, "height": 700})
    visit(page, scanned, "quality.html")
    assert (
        page.evaluate("document.documentElement.scrollWidth") == 900 < page.locator("#quality").bounding_box()["width"]
    )
    cells = page.locator("#quality tbody tr:has(.outlier) > *").all()
    on_top = """cell => {
        const { x, y, width, height } = cell.getBoundingClientRect();
        return [x + 2, x + width - 2].every(x => cell.contains(document.elementFromPoint(x, y + height / 2)));
    }"""
    for cell in cells:
        cell.evaluate("cell => cell.scrollIntoView({ block: 'nearest', inline: 'center' })")
        assert all(each.evaluate(on_top) for each in (cell, *cells[:2], cells[-1], page.locator("#ticked")))
    assert "noise" in cells[-1].inner_text()


def test_a_short_window_scrolls_rather_than_squeeze_the_table_or_cover_the_command(page, scanned):
    page.set_viewport_size({"width": 900, "height": 500})
    assert "lost when you leave" not in visit(page, scanned, "quality.html")
    page.get_by_text("What the measures mean").click()
    frame, command, footer = (page.locator(each).bounding_box() for each in (".frame", "#exclude", "footer"))
    assert frame["height"] >= 250 and command["y"] + command["height"] <= footer["y"]


def test_outlines_can_be_hidden_and_a_picture_enlarged(page, scanned):
    page.set_viewport_size({"width": 900, "height": 700})
    visit(page, scanned, "subjects/sub-3.html")
    picture = page.get_by_alt_text("Tissues")

    def outline_pixels():
        picture.evaluate("image => image.decode()")
        pixels = np.asarray(Image.open(BytesIO(picture.screenshot())).convert("RGB"), int)[100:-60]  # Not the key.
        return np.sum(abs(pixels - ImageColor.getrgb(colours.ORANGE)).max(axis=-1) < 60)

    assert outline_pixels() > 500
    page.keyboard.press("o")
    assert outline_pixels() == 0
    page.get_by_role("button", name="Hide outlines").click()
    assert outline_pixels() > 500
    width = picture.bounding_box()["width"]
    for enlarge, close in ((picture.click, "Escape"), (lambda: page.keyboard.press("z"), "z")):
        enlarge()
        page.keyboard.press("ArrowRight")  # It pans, and stays with this subject.
        assert picture.bounding_box()["width"] > 2 * width and "sub-3" in page.url
        page.keyboard.press(close)
        assert picture.bounding_box()["width"] == width


@pytest.mark.parametrize("name", ["quality.html", "subjects/sub-9.html"])
def test_each_measure_is_explained_where_it_shows(page, scanned, name):
    visit(page, scanned, name)
    page.get_by_text("What the measures mean").click()
    meanings = page.locator(".glossary dd").all_inner_texts()
    shown = page.locator("#quality th.n, .measures > div")
    assert [each.get_attribute("title") for each in shown.all()] == meanings and len(meanings) == 13
    assert any("white matter's brightness" in meaning for meaning in meanings)


def test_the_overview_is_short_and_has_each_groups_ages_and_sexes(page, analysed, small):
    page.goto(analysed.report_file.as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 3000
    page.goto(small.report_file.as_uri())
    rows = [" ".join(row.split()) for row in page.locator("#cohort tbody tr").all_inner_texts()]
    assert rows == ["AD 9 68.0 ± 5.5 60 to 76 5 F, 3 M 1 not given", "CN 8 68.0 ± 4.9 61 to 75 5 F, 3 M"]


def test_where_the_groups_differ_is_what_most_folds_agree_on(page, small):
    page.goto(small.report_file.as_uri())
    assert "most training folds agree on the left hippocampus (100% of folds)" in page.locator(".card").inner_text()
    page.get_by_role("link", name="Accuracy and regions").click()
    page.wait_for_url("**/*_classification.html")
    folds = read_table(small.task_dir("AD-vs-CN") / "selection_frequency.tsv").set_index("region")["frequency"]
    shown = [name.lower() for name in page.locator("#agreed tbody th").all_inner_texts()]
    assert folds[shown].min() > 0.5 > folds.min() and folds[shown].is_monotonic_decreasing
    assert "cerebral white matter" in page.locator("details", has_text="The saved model").text_content()


def test_the_methods_of_a_small_study_say_what_the_folds_did(page, small):
    methods = visit(page, small, "methods.html")
    assert "No training fold removed any covariate from grey matter." in methods and "regressed" not in methods
    assert "The fit to everybody, for the saved model, had age removed from grey matter." in methods
    assert "doi:10.1023/A:1024068626366" in methods


def test_the_methods_have_one_set_of_counts_after_an_exclusion(page, small, copy, adpipe, monkeypatch):
    study = copy(small)
    adpipe("exclude", study.root, "s00", "--reason", "moved")
    adpipe("exclude", study.root, "s02")
    methods = visit(page, study, "methods.html")
    assert "The study has 17 subjects. We excluded 2: s00 (moved); s02. That left 15" in methods
    assert "of 15 subjects" in methods and "Out of date" in methods and "9 AD" not in methods
    assert "Out of date" in visit(page, study, "results/AD-vs-CN_classification.html")
    monkeypatch.chdir(study.root)
    adpipe(*shlex.split(page.locator(".notice pre").inner_text())[1:], "--jobs", 1)
    methods = visit(page, study, "methods.html")
    assert "We excluded 2" in methods and "7 AD and 8 CN" in methods and "Out of date" not in methods


def test_every_saved_figure_names_the_groups_and_their_sizes(page, analysed):
    figures = list(analysed.report_dir.glob("figures/*.svg"))
    for figure in figures:
        page.goto(figure.as_uri())
        note = page.locator("text", has_text="Groups:")
        assert re.fullmatch(r"Groups: <b>ill&</b> \(n = 6\) and CN \(n = 6\)\.", note.text_content()), figure
        box, whole = note.bounding_box(), page.locator("svg").bounding_box()
        assert box["x"] >= 0 and box["y"] + box["height"] <= whole["height"] + 1
    assert len(figures) == 12


def test_the_visits_flick_by_themselves_and_by_hand(page, scanned):
    page.clock.install()
    page.goto(scanned.subject_page("3").as_uri())
    follow_up = page.get_by_alt_text("Follow-up")
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 3600)

    def shown_after(action):
        action()
        return follow_up.is_visible()

    assert {shown_after(lambda: page.clock.run_for(700)) for _ in range(2)} == {True, False}
    page.get_by_role("button", name="Pause").dispatch_event("click")
    assert len({shown_after(lambda: page.clock.run_for(700)) for _ in range(2)}) == 1
    assert {shown_after(lambda: page.locator(".flicker").dispatch_event("click")) for _ in range(2)} == {True, False}
