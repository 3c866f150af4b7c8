"""Open a published site in Chromium, as on a phone, and use every explorer in it."""

import sys
from pathlib import Path

from playwright.sync_api import expect

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browser import new_page


def check(site: Path) -> None:
    with new_page(390, 800) as page:
        errors, urls = [], []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        for path in sorted(site.glob("*.html")):
            page.goto(path.absolute().as_uri())
            answers = page.locator(".answer > summary").all()
            explorers = page.locator(".explainer-page").all()
            assert len(answers) == page.get_by_text("Predict:", exact=True).count(), path
            assert not page.get_by_text("needs local modules").count(), f"{path} needs a local module"
            for answer in answers:
                answer.click()
            for explorer in explorers:
                expect(explorer.locator("[data-tip]").first).to_be_attached()
                before = explorer.locator("svg").inner_html()
                control = explorer.locator("input, select").first
                control.press("End" if control.input_value() == "0" else "Home")
                assert explorer.locator("svg").inner_html() != before, path
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{path} is too wide"
            for link in page.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))"):
                assert (site / link).exists(), f"{path} links to {link}"
            kilobytes = path.stat().st_size // 1000
            print(f"{path.name}: {kilobytes} kB, {len(answers)} answers, {len(explorers)} explorers")
        assert not errors, errors
        assert all(url.startswith(("file:", "data:")) for url in urls), urls


if __name__ == "__main__":
    check(Path(sys.argv[1]))
