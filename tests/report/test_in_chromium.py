from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from browser import CHROMIUM, chromium

from adpipe.study.files import read_table

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on any console message, error, dialog, or request for anything but a file."""
    page, faults = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request))
    yield page
    page.close()
    assert not faults


def column(page, title):
    titles = page.locator(".sortable thead th").all_text_contents()
    index = next(index for index, name in enumerate(titles, 1) if name.startswith(title))
    return [cell.strip() for cell in page.locator(f".sortable tbody tr > :nth-child({index})").all_text_contents()]


@pytest.mark.parametrize("name", ["scanned", "analysed", "predicted"])
def test_a_copied_folder_has_every_page_picture_and_anchor(name, page, copy, request):
    study = copy(request.getfixturevalue(name))
    todo, ids, anchors = [study.report_file], {}, set()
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


@pytest.mark.parametrize("way_back", ["history", "link"])
def test_ticks_stay_on_their_subjects_after_sorting_and_a_visit_to_another_page(page, scanned, way_back):
    page.goto((scanned.report_dir / "quality.html").as_uri())
    page.get_by_role("button", name="Subject").click()
    for subject in ("3", "4"):
        page.get_by_label(f"Exclude {subject}", exact=True).check()
    page.get_by_role("link", name="3", exact=True).click()
    page.wait_for_url("**/sub-3*")
    page.go_back() if way_back == "history" else page.get_by_role("link", name="Quality", exact=True).click()
    page.wait_for_url("**/quality.html")
    assert sorted(box.get_attribute("value") for box in page.locator("#quality input:checked").all()) == ["3", "4"]
    assert sorted(page.locator("#ticked").inner_text().split()) == ["3", "4"]


def test_ticks_ids_and_remarks_stay_in_view_in_a_narrow_window(page, scanned):
    page.set_viewport_size({"width": 900, "height": 700})
    page.goto((scanned.report_dir / "quality.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") > 900
    for offset in (0, 10_000):
        page.evaluate(f"scrollTo({offset}, 0)")
        for cell in (":first-child", ":nth-child(2)", ":last-child"):
            box = page.locator(f"#quality tbody tr:first-child > {cell}").bounding_box()
            assert -1 <= box["x"] <= 901 - box["width"]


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
