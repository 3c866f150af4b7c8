"""Open a published site in Chromium, as on a phone, and use every explorer in it."""

import sys
from pathlib import Path

from playwright.sync_api import expect

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browser import new_page


def check(site: Path) -> None:
    with new_page(390, 800) as page:
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on(
            "request", lambda asked: asked.url.startswith(("file:", "data:")) or trouble.append(asked.url)
        )
        for path in sorted(site.glob("*.html")):
            page.goto(path.absolute().as_uri())
            answers, explorers = (
                page.locator(".answer > summary").all(),
                page.locator(".explainer-page").all(),
            )
            assert len(answers) == page.get_by_text("Predict:", exact=True).count(), path
            assert not page.get_by_text("needs local modules").count(), f"{path} needs a local module"
            for answer in answers:
                answer.click()
            for explorer in explorers:
                expect(explorer.locator("[data-tip]").first).to_be_attached()
                before, control = (
                    explorer.locator("svg").inner_html(),
                    explorer.locator("input, select").first,
                )
                control.press("End" if control.input_value() == "0" else "Home")
                assert explorer.locator("svg").inner_html() != before, path
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{path} is too wide"
            for link in page.locator("a").evaluate_all("all => all.map(each => each.getAttribute('href'))"):
                assert (site / link).exists(), f"{path} links to {link}"
            print(
                f"{path.name}: {path.stat().st_size // 1000} kB, {len(answers)} answers, {len(explorers)} explorers"
            )
        assert not trouble, trouble


if __name__ == "__main__":
    check(Path(sys.argv[1]))
