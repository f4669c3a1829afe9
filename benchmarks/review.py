"""How soon `dpmbias review` shows its first crops, and saves a decision, in Chromium.

    pip install ".[test]" && python benchmarks/review.py

The datasets are synthetic. Use an idle machine: the browser and the server share its cores.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from _timing import require
from playwright.sync_api import Browser, sync_playwright

import dpmbias as db
from dpmbias.curation import MODEL, Fix, Label, write_fixes

ROUNDS = 3
DECISIONS = 20  # in each round, starting while the crops still load
LABELS = 10  # in each image
WINDOW = {"width": 1366, "height": 700}
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]

# From the key to the page's word that the file is saved, in milliseconds.
DECIDE = """() => new Promise((resolve) => {
  const start = performance.now(), status = document.getElementById("saving");
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
  new MutationObserver((_, observer) => {
    if (status.textContent !== "Saved") return;
    observer.disconnect();
    resolve(performance.now() - start);
  }).observe(status, { childList: true });
})"""
# Resolves once the grid shows so many crops, or all.
CROPS = """(count) => new Promise(function look(resolve) {
  const shown = document.querySelectorAll(".card image").length;
  if (shown && shown >= (count ?? document.querySelectorAll(".card").length)) resolve();
  else setTimeout(look, 10, resolve);
})"""


class Case(NamedTuple):
    fixes: int
    images: int
    width: int
    height: int


CASES = (Case(3000, 400, 640, 480), Case(100_000, 5000, 640, 480), Case(100_000, 500, 6000, 4000))


def write_case(folder: Path, case: Case) -> None:
    """One noisy picture under many names. The review decodes each name for itself."""
    rng = np.random.default_rng(0)
    size = np.array([case.width, case.height])
    smooth = cv2.resize(rng.integers(0, 230, (60, 80, 3), np.uint8), size.tolist())
    cv2.imwrite(str(folder / "photo.jpg"), smooth + rng.integers(0, 12, smooth.shape, np.uint8))
    (folder / "photos").mkdir()
    images, labels = [], []
    for number in range(case.images):
        os.link(folder / "photo.jpg", folder / "photos" / (name := f"{number}.jpg"))
        images.append({"id": number, "file_name": name, "width": case.width, "height": case.height})
        for corner in rng.random((LABELS, 2)) * 0.9 * size:
            box = [*corner.round(1).tolist(), *(0.1 * size).tolist()]
            labels.append({"id": len(labels), "image_id": number, "category_id": 1, "bbox": box})
    document = {"images": images, "annotations": labels, "categories": [{"id": 1, "name": "car"}]}
    (folder / "photos/labels.json").write_text(json.dumps(document))
    samples = list(db.load_dataset(folder / "photos"))
    fixes = []
    for number, corner in enumerate(rng.random((case.fixes, 2)) * 0.9 * size):
        new = Label("car", np.concatenate([corner, corner + rng.uniform(0.02, 0.1) * size]))
        sample = samples[number * case.images // case.fixes]
        fixes.append(Fix("add", "photos", sample, "missing label", MODEL, rng.random(), new))
    write_fixes(folder / "proposed.csv", fixes)


def one_round(browser: Browser, folder: Path, *, decides: bool) -> dict[str, list[float]]:
    """Seconds until the command gives its address, and from opening that in a running browser."""
    shutil.copyfile(folder / "proposed.csv", folder / "fixes.csv")
    page = browser.new_page(viewport=WINDOW)
    command = [sys.executable, "-m", "dpmbias", "review", "fixes.csv", "photos", "--no-browser"]
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            times = {"address": [time.perf_counter() - start]}
            page.goto(address, wait_until="commit")
            page.evaluate(CROPS, 1)
            times["first"] = [time.perf_counter() - start - times["address"][0]]
            if decides:
                times["decision"] = [page.evaluate(DECIDE) / 1000 for _ in range(DECISIONS)]
            else:
                page.evaluate(CROPS, None)
                times["page"] = [time.perf_counter() - start - times["address"][0]]
        finally:
            server.kill()
    page.close()
    with open(folder / "fixes.csv", encoding="utf-8-sig", newline="") as file:
        accepted = sum(row["decision"] == "accepted" for row in csv.DictReader(file))
    require(accepted == len(times.get("decision", ())), "some decisions are not in the file")
    return times


def main() -> None:
    columns = "start", "then the first crop", "or the whole page", "decision: median", "slowest"
    print("| fixes | images | " + " | ".join(columns) + " |\n" + "|---" * 7 + "|")
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
        for case in CASES:
            with tempfile.TemporaryDirectory() as folder:
                write_case(Path(folder), case)
                times: dict[str, list[float]] = {}
                for decides in [False, True] * ROUNDS:
                    for name, found in one_round(browser, Path(folder), decides=decides).items():
                        times.setdefault(name, []).extend(found)
            cells = [f"{case.fixes:,}", f"{case.images:,} of {case.width} × {case.height}"]
            cells += [f"{np.median(times[name]):.2f} s" for name in ("address", "first", "page")]
            cells += [f"{1000 * of(times['decision']):.0f} ms" for of in (np.median, max)]
            print(f"| {' | '.join(cells)} |", flush=True)
        browser.close()


if __name__ == "__main__":
    main()
