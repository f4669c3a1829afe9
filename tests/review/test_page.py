"""The review in Chromium, from the first crop to the merged set."""

import os
import shlex
import signal

import numpy as np
import pytest
from playwright.sync_api import expect

import dpmbias as db

expect.set_options(timeout=30_000)


@pytest.fixture
def open_tab(browser):
    """Open a review, and check that it asks no other address and that no script fails."""
    context = browser.new_context(viewport={"width": 1366, "height": 700})
    faults = []

    def open_(address):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        own = (address, "blob:", "data:")
        page.on("request", lambda it: it.url.startswith(own) or faults.append(it.url))
        page.goto(address)
        expect(page.locator(".card image").first).to_be_attached()
        return page

    yield open_
    context.close()
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#saving")).to_have_text("Saved")


def expect_total(page, accepted, rejected):
    expect(page.locator("#total")).to_contain_text(f"{accepted} accepted, {rejected} rejected")


def drag(page, handle, by):
    box = handle.evaluate("handle => handle.getBoundingClientRect().toJSON()")
    start = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*(start + by), steps=3)
    page.mouse.up()
    expect(page.locator("#saving")).to_have_text("Saved")


def test_from_the_first_crop_to_the_merged_set(street, start_review, open_tab, rows_on_disk, cli):
    server = start_review("fixes.csv", "street")
    page = open_tab(server.address)
    expect(page.locator(".card image")).to_have_count(24)
    lines = page.locator(".card").evaluate_all("cards => cards.map(card => +card.dataset.line)")
    assert lines == [*range(27, 32), *range(2, 21)]  # The held-out image, then by confidence.

    press(page, "a", "r", "r", "u")
    expect(page.locator("#toast")).to_have_text("Undid 1 fix.")
    assert [row["decision"] for row in rows_on_disk()[25:28]] == ["accepted", "rejected", ""]

    page.keyboard.press("c")
    page.keyboard.type("bu")
    press(page, "Enter", " ")
    expect(page.locator("#stage .box.label")).to_have_count(3)
    page.mouse.move(500, 400)
    page.mouse.wheel(0, -200)
    expect(page.locator("#stage image")).to_have_count(2)  # The zoomed part, over the whole.
    scale = page.locator("#stage svg").evaluate("svg => svg.getScreenCTM().a")
    assert scale > 700 / 240
    drag(page, page.locator('#stage [data-sides="2,3"]'), np.array([10, -5]) * scale)
    drag(page, page.locator('#stage [data-sides="0,1,2,3"]'), np.array([0, 20]) * scale)
    press(page, "ArrowRight", "i", "Escape")
    page.locator('[data-line="2"]').click(button="right")
    press(page, "Shift+A")
    expect_total(page, 22, 2)
    expect(page.locator("#precision")).to_contain_text("of the 6 that are like those you judged")

    # Names are text, and a copy stands beside the image that stays.
    expect(page.locator('[data-line="32"] .what')).to_have_text(
        "car → <img src=x onerror=alert(1)>"
    )
    expect(page.locator(".pair image")).to_have_count(2)
    expect(page.locator(".pair .what")).to_have_text("drop flipped copy")
    page.keyboard.press("b")
    page.fill("#range-score", "0.58")
    page.get_by_role("button", name="Accept 2", exact=True).click()
    expect_total(page, 24, 2)
    page.select_option("[data-facet=kind]", "missing label")
    expect(page.locator(".card image")).to_have_count(4)
    page.click("#reject-page")
    expect(page.locator("#empty")).to_contain_text("No fix is left in this view.")

    page.keyboard.press("f")
    expect(page.locator("#finish-counts")).to_contain_text("24 accepted, 6 rejected, 2 undecided")
    page.select_option("#format", "voc")
    command = page.locator("#command").text_content()
    assert command == "dpmbias merge street --fixes fixes.csv --to voc -o merged"
    page.click("#stop")
    assert "24 accepted, 6 rejected, 2 undecided" in server.stdout.read()
    assert server.wait() == 0

    cli(*shlex.split(command)[1:])
    merged = {sample.path.stem[-1]: sample for sample in db.load_dataset("merged", split="all")}
    counts = {name: len(sample.boxes) - 3 for name, sample in merged.items()}
    assert counts == {"0": 4, "1": 5, "2": 5, "3": 5, "4": 1, "5": 4}
    held_out = merged["5"].annotations[3:]
    held_out = held_out[np.argsort(held_out.boxes[:, 0])]
    assert list(held_out.labels) == ["car", "bus", "car", "car"]
    assert held_out.ignore.tolist() == [False, False, False, True]
    np.testing.assert_allclose(held_out.boxes[2], [190, 140, 240, 175], atol=1)
    manifest = {row["path"][-5]: row for row in rows_on_disk("merged/manifest.csv")}
    assert manifest["0"]["model_boxes"].split() == ["1", "4", "5", "6", "7"]
    assert manifest["0"]["confirmed_boxes"].split() == ["4", "5", "6", "7"]

    # The merged folder's own fixes, after which the merge is repeated into a new folder.
    page = open_tab(start_review("merged/fixes.csv", "merged").address)
    press(page, "r", "f")
    expect(page.locator("#command")).to_contain_text(
        "--fixes merged/fixes.csv --to voc -o merged-2"
    )
    cli(*shlex.split(page.locator("#command").text_content())[1:])
    again = {sample.path.stem[-1]: sample for sample in db.load_dataset("merged-2", split="all")}
    assert {name: len(sample.boxes) - 3 for name, sample in again.items()} == counts
    assert again["0"].labels[0] == "car"


def test_two_tabs_a_closed_tab_and_a_killed_server(street, start_review, open_tab, rows_on_disk):
    server = start_review("fixes.csv", "street")
    first, second = open_tab(server.address), open_tab(server.address)
    expect(second.locator(".card image")).to_have_count(24)
    press(first, "r")
    press(second, "Shift+A")
    expect_total(second, 23, 1)
    expect_total(first, 23, 1)
    expect(second.locator(".card")).to_have_count(8)
    keys = "for (const key of 'rrr') document.body.dispatchEvent(new KeyboardEvent('keydown', %s))"
    second.evaluate(keys % "{key, bubbles: true}" + "; location = 'about:blank'")
    expect_total(first, 23, 4)

    server.send_signal(signal.SIGKILL)
    server.wait()
    first.keyboard.press("a")
    expect(first.locator("#error")).to_contain_text("Not saved. The review has stopped.")
    expect(first.locator("#saving")).to_have_text("Not saved")
    expect(first.locator(".card.accepted")).to_have_count(23)
    decisions = [row["decision"] for row in rows_on_disk()]
    assert (decisions.count("accepted"), decisions.count("rejected")) == (23, 4)


def test_a_changed_dataset_is_explained(street, start_review, open_tab, rows_on_disk, cli):
    os.remove("street/train/1.png")
    labels = street.load_report.root / "train/_annotations.coco.json"
    labels.write_text(labels.read_text().replace("[60, 20, 40, 30]", "[60, 70, 40, 30]"))
    server = start_review("fixes.csv", "street")
    os.rename("street/train/2.png", "elsewhere.png")
    page = open_tab(server.address)
    expect(page.locator("#notice")).to_contain_text("The datasets have no image for 5 fixes.")
    expect(page.locator('[data-line="7"]')).to_contain_text("street has no images named")
    expect(page.locator('[data-line="12"]')).to_contain_text("2.png: ")
    expect(page.locator(".card image")).to_have_count(14)
    press(page, "Shift+A")
    expect(page.locator("#toast")).to_contain_text("10 fixes on this page can't be seen")
    expect_total(page, 14, 0)
    press(page, "n")
    expect(page.locator('[data-line="32"]')).to_contain_text("have its labels changed?")

    os.rename("elsewhere.png", "street/train/2.png")
    page.keyboard.press("f")
    expect(page.locator("#finish-problems")).to_contain_text("no longer fit 6 fixes")
    page.click("#reject-unfit")
    expect(page.locator("#finish-counts")).to_contain_text("14 accepted, 6 rejected")
    cli(*shlex.split(page.locator("#command").text_content())[1:])
    assert sum(len(sample.boxes) - 3 for sample in db.load_dataset("merged")) == 25
