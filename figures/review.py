"""Draw review.png: a review of one of the demo's synthetic datasets.

    python figures/review.py

Half its labels are removed, and a detector that trained on other images proposes them again. The
decisions in the picture follow the removed labels. It needs Chromium and Playwright.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

import dpmbias as db
from dpmbias.curation import read_fixes
from dpmbias.data import write_dataset, write_synthetic
from dpmbias.metrics import iou

FIGURE = Path(__file__).resolve().with_name("review.png")
WINDOW = {"width": 1280, "height": 640}
DECISIONS = 13


def write_proposals() -> dict[int, bool]:
    """Write the dataset and its fixes. For each line of those, say if it is a removed label."""
    write_synthetic("others", seed=1)
    model = db.Detector("car").fit(["others/fenced", "others/marked", "others/tilted"])
    write_synthetic("demo")
    full = db.load_dataset("demo/fenced")
    samples = [s.replace(s.annotations[number % 2 :: 2]) for number, s in enumerate(full)]
    splits = {name: [n for n, s in enumerate(full) if name in s.splits] for name in full.splits}
    write_dataset(full.with_samples(samples, splits), "fenced", format="voc")
    fenced = db.load_dataset("fenced")
    found = model.predict_many(fenced, threshold=-1)
    db.check(fenced, predictions={"fenced": found}).save_fixes("fixes.csv")
    cars = {sample.path.name: sample.boxes for sample in full}
    return {
        line: (iou([fix.new.box], cars[fix.sample.path.name]) >= 0.5).any()
        for line, fix in enumerate(read_fixes("fixes.csv", [fenced])[0], 2)
    }


def photograph(address: str, is_right: dict[int, bool]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport=WINDOW)
        page.goto(address)
        page.locator(".card").first.wait_for()
        expect(page.locator(".card image")).to_have_count(page.locator(".card").count())
        for _ in range(DECISIONS):
            line = int(page.locator(".card.chosen").get_attribute("data-line"))
            page.keyboard.press("a" if is_right[line] else "r")
        expect(page.locator("#saving")).to_have_text("Saved")
        page.screenshot(path=FIGURE)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        is_right = write_proposals()
        command = [sys.executable, "-m", "dpmbias", "review", "fixes.csv", "fenced", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                photograph(server.stdout.readline().strip(), is_right)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
