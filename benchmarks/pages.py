"""The pages in Chromium, without a GPU."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.archives import copy_of_large_archive
from benchmarks.browsing import browser_page
from benchmarks.data import CACHE, real_study
from benchmarks.running import System
from benchmarks.timing import verdict

FIRST_PICTURE = "#preview:not([hidden]), #images:not([hidden])"
SCROLL = """async () => {
    const [canvas, start] = [document.querySelector(".axial"), performance.now()];
    for (let i = 0; i < 90; i++) {
        const deltaY = i < 45 ? 1 : -1;
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, cancelable: true }));
        await new Promise(requestAnimationFrame);
    }
    return 90000 / (performance.now() - start);
}"""
UNTIL = """(selector) => new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`There is no ${selector}`)), 30000);
    const look = () => {
        const element = document.querySelector(selector);
        if (element && (element.naturalWidth ?? 1)) resolve(performance.now() / 1000);
        else setTimeout(look, 4);
    };
    look();
})"""


def seconds_until(page, address: str, selector: str, repeats: int = 5) -> float:
    """From the start of navigation, by the page's own clock."""

    def once() -> float:
        page.goto("about:blank")
        page.goto(address, wait_until="commit")
        return page.evaluate(UNTIL, selector)

    return statistics.median(once() for _ in range(repeats))


def main() -> None:
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as folder,
        System(Path(folder)) as system,
        browser_page(system) as page,
    ):
        system.json("add", *{file.parent for file in real_study()}, "--wait")
        verdict(
            "seconds to the real study's first picture",
            seconds_until(page, "/studies/1", FIRST_PICTURE),
            at_most=1,
        )
        print(
            "its slices are ready after "
            f"{seconds_until(page, '/studies/1', '#images:not([hidden])'):.2f} s"
        )
        verdict("slices a second", page.evaluate(SCROLL), at_least=30)
    worklists = []
    for size in (1000, 100_000):
        scratch = tempfile.TemporaryDirectory(dir=CACHE)  # Signing in changes an archive.
        copy_of_large_archive(size, folder := Path(scratch.name))
        with scratch, System(folder) as system, browser_page(system) as page:
            system.settle()
            worklists.append(seconds_until(page, "/", "#studies tbody tr", 9))
    print("the worklist: {:.3f} s at 1,000 studies, {:.3f} s at 100,000".format(*worklists))
    verdict("ratio", worklists[1] / worklists[0], at_most=2)


if __name__ == "__main__":
    main()
