"""Publishing an instructor's own notebook. `make test-site` publishes the four lessons."""

from base64 import b64encode
from pathlib import Path

import nbformat
import pytest
from browser import CHROMIUM, mark, middle, new_page
from cases import need
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from explainer.cli import main

CELLS = [
    new_markdown_cell("# Sums <b>& more\n\nSee [this](mine.ipynb). ![far](http://127.0.0.1:9/far.png)"),
    new_markdown_cell("Some words.\n\n**Predict:** what is the total?"),
    new_code_cell(
        "from explainer import exercises, viz\nassert 3 + 9 == 12\nviz.explore_prefix_sum([3, 0, 9])"
    ),
    new_markdown_cell("It is twelve.\n\n## Your turn"),
    new_code_cell("def round_up(offset, align): ...\n\nexercises.check('round_up', round_up)"),
    new_code_cell("print('left' + ' out')", metadata={"tags": ["notebook-only"]}),
]


def test_a_notebook_becomes_a_page_with_a_hidden_answer_and_a_working_drag(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    need(CHROMIUM, "chromium on PATH")
    nbformat.write(new_notebook(cells=CELLS), tmp_path / "mine.ipynb")
    assert main(["publish", str(tmp_path / "mine.ipynb"), "--out", str(tmp_path / "site")]) == 0
    with new_page(1024, 900) as page:
        failures = []
        page.on("requestfailed", lambda request: failures.append(request.failure))
        page.goto((tmp_path / "site" / "index.html").as_uri())
        page.get_by_role("link", name="Sums <b>& more").click()
        page.wait_for_url("**/mine.html")
        text = page.inner_text("main")
        assert all(words in text for words in ("Your turn", "explore_prefix_sum", "round_up(offset, align):"))
        assert not any(words in text for words in ("twelve", "== 12", "left out", "not done yet"))
        assert page.get_by_role("link", name="this", exact=True).get_attribute("href") == "mine.html"
        assert (tmp_path / "site" / page.locator("aside a[download]").get_attribute("href")).exists()
        x, y = middle(mark(page, "sum0.1"))
        page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x, y - 16, steps=4), page.mouse.up()
        expect(page.locator(".caption")).to_contain_text("The prefix sum is 0 3 5 14")
        page.keyboard.press("+")
        expect(page.locator(".caption")).to_contain_text("The prefix sum is 0 3 6 15")
        page.get_by_text("Show the answer").click()
        expect(page.get_by_text("It is twelve.")).to_be_visible()
        assert set(failures) <= {"csp"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.ipynb", None, "cannot be read"),
        ("text.ipynb", "words", "not a Jupyter notebook"),
        ("index.ipynb", nbformat.writes(new_notebook()), "two pages"),
        (
            "wrong.ipynb",
            nbformat.writes(new_notebook(cells=[new_code_cell("1 / 0")])),
            "cell 1, which starts `1 / 0`, raised ZeroDivision",
        ),
        (
            "picture.ipynb",
            nbformat.writes(new_notebook(cells=[new_markdown_cell("![](attachment:gone.png)")])),
            "missing attachment: gone.png",
        ),
    ],
    ids=["absent", "text", "index", "wrong", "picture"],
)
def test_a_bad_notebook_is_named_and_nothing_is_written(name, content, cause, tmp_path, capsys):
    if content:
        (tmp_path / name).write_text(content)
    assert main(["publish", str(tmp_path / name), "--out", str(tmp_path / "site")]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.glob("site/*"))


def publish(folder, *cells, out="site", **metadata):
    """Save cells, given as code or as cells, as week.ipynb. Publish it, and return the exit status."""
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells, metadata=metadata), folder / "week.ipynb")
    return main(["publish", str(folder / "week.ipynb"), "--out", str(folder / out)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}


def tagged(tag, source, new_cell=new_code_cell):
    return new_cell(source, metadata={"tags": [tag]})


LEAVES_A_MARK = "open('ran', 'w').close()"
SOLUTION = "### BEGIN SOLUTION\nanswer = 42\n### END SOLUTION"


@pytest.mark.parametrize("name", ["index.html", "week.html", "week.ipynb"])
def test_a_file_that_publish_did_not_write_stops_it_before_any_cell_runs(name, tmp_path, capsys):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / name).write_text("my work")
    assert publish(tmp_path, LEAVES_A_MARK) == 2
    assert f"no record of writing: {name}." in capsys.readouterr().err
    assert contents(tmp_path / "site") == {name: "my work"} and not (tmp_path / "ran").exists()


def test_a_file_that_appears_while_the_notebook_runs_is_kept(tmp_path):
    assert publish(tmp_path, "import pathlib; pathlib.Path('site/index.html').write_text('my work')") == 2
    assert contents(tmp_path / "site") == {"index.html": "my work"}


def test_a_link_in_the_site_is_not_written_through(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "index.html").symlink_to(tmp_path / "elsewhere.html")
    assert publish(tmp_path) == 2 and not (tmp_path / "elsewhere.html").exists()


def test_a_site_is_replaced_until_somebody_changes_one_of_its_files(tmp_path, capsys):
    assert publish(tmp_path, "'first'") == 0 and publish(tmp_path, "'second'") == 0
    download = tmp_path / "site" / "week.ipynb"
    download.write_text(download.read_text().replace("second", "my answer"))
    before = contents(tmp_path / "site")
    assert "second" in before["week.html"] and "my answer" in before["week.ipynb"]
    assert publish(tmp_path, "'third'") == 2 and contents(tmp_path / "site") == before
    assert "no record of writing: week.ipynb." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("step", "name"), [("write_bytes", "week.html"), ("write_bytes", "index.html"), ("replace", "week.ipynb")]
)
def test_a_failed_write_keeps_the_old_index_and_can_be_tried_again(step, name, tmp_path, monkeypatch):
    assert publish(tmp_path, new_markdown_cell("# Old title")) == 0
    before, real_step = contents(tmp_path / "site"), getattr(Path, step)

    def failing_step(path, argument):
        if path.name == name:
            raise OSError("the disk is full")
        return real_step(path, argument)

    with monkeypatch.context() as patch:
        patch.setattr(Path, step, failing_step)
        assert publish(tmp_path, new_markdown_cell("# New title")) == 2
    after = contents(tmp_path / "site")
    assert after["index.html"] == before["index.html"] and (after == before or step == "replace")
    assert publish(tmp_path, new_markdown_cell("# New title")) == 0


def test_the_authors_own_notebook_is_kept_and_is_not_the_download(tmp_path):
    cell = new_code_cell(
        "from explainer import exercises\nexercises.check('round_up', lambda offset, align: ...)"
    )
    cell.outputs = [nbformat.v4.new_output("stream", text="saved output")]
    assert publish(tmp_path, cell, out=".") == 0
    site = contents(tmp_path)
    assert "saved output" in site["week.ipynb"] and "saved output" not in site["blank/week.ipynb"]
    assert 'href="blank/week.ipynb"' in site["week.html"]


def test_a_published_download_is_kept_when_it_is_also_an_input(tmp_path):
    assert publish(tmp_path, "'first'") == 0
    before = contents(tmp_path / "site")
    (tmp_path / "other.ipynb").symlink_to(tmp_path / "site" / "week.ipynb")
    notebooks = [str(tmp_path / "week.ipynb"), str(tmp_path / "other.ipynb")]
    assert main(["publish", *notebooks, "--out", str(tmp_path / "site")]) == 2
    assert contents(tmp_path / "site") == before


def test_a_notebook_with_solutions_may_not_be_inside_the_site(tmp_path, capsys):
    assert publish(tmp_path, SOLUTION, out=".") == 2
    assert "inside the site's folder" in capsys.readouterr().err and [*contents(tmp_path)] == ["week.ipynb"]


def test_nothing_that_is_hidden_from_students_is_in_any_file_of_the_site(tmp_path):
    (tmp_path / "course.py").write_text("def fail():\n    return 1 / 0  # SECRET in a module\n")
    solution_cell = {"nbgrader": {"solution": True, "grade_id": "SECRET"}}
    question = new_markdown_cell(
        "=== BEGIN MARK SCHEME ===\n# SECRET title\n![](attachment:plot)\n=== END MARK SCHEME ===\n"
        "# Week 1\n\n<!-- Begin solution -->\nSECRET\n<!-- End solution -->\n![](attachment:plot2.png)",
        attachments={"plot": {"image/png": "SECRET00"}, "plot2.png": {"image/png": "PUBLIC00"}},
    )
    cells = [
        tagged("remove-cell", "# SECRET heading", new_markdown_cell),
        tagged("notebook-only", "# Only in the download", new_markdown_cell),
        question,
        new_markdown_cell("SECRET essay", metadata=solution_cell),
        "def word():\n    ### BEGIN SOLUTION\n    return 'SECRET'\n    ### END SOLUTION",
        new_code_cell("answer = 'SECRET'\nprint(answer)", metadata=solution_cell),
        "print(answer)",
        "print(word())",
        "import inspect\nprint(inspect.getsource(word))",
        "print('open' + ' test')\r\n### BEGIN HIDDEN TESTS\r\nprint('SECRET')\r\n### END HIDDEN TESTS",
        "%%writefile written.py\n" + SOLUTION,
        tagged("raises-exception", "import course\ncourse.fail()"),
        tagged("remove_cell", "print('SECRET')"),
        tagged("remove-input", "print('kept' + ' output')  # SECRET"),
        tagged("remove-output", "print('SEC' + 'RET')"),
        new_code_cell("pass", metadata={"comment": "SECRET"}),
    ]
    assert publish(tmp_path, *cells, widgets={"state": "SECRET"}, authors=[{"name": "SECRET"}]) == 0
    site = contents(tmp_path / "site")
    assert [name for name, text in site.items() if "SECRET" in text] == []
    assert b64encode(site["week.ipynb"].encode()).decode() in site["week.html"]
    assert "Week 1" in site["index.html"] and "Only in the download" in site["week.ipynb"]
    for words in ("open test", "kept output", "ZeroDivisionError", "YOUR ANSWER HERE", "PUBLIC00"):
        assert words in site["week.html"]
    download = nbformat.reads(site["week.ipynb"], 4)
    nbformat.validate(download)
    assert download.cells[3].source == "def word():\n    # YOUR CODE HERE\n    raise NotImplementedError()"
    assert "answer = 42" in (tmp_path / "written.py").read_text()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("### BEGIN SOLUTION\n42", "has BEGIN SOLUTION with no END SOLUTION"),
        ("### BEGIN SOLUTON\n42\n### END SOLUTION", "has END SOLUTION with no matching BEGIN"),
        ("### BEGIN HIDDEN TESTS\n42\n### END SOLUTION", "has END SOLUTION with no matching BEGIN"),
        ("1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_a_broken_cell_after_a_solution_is_named(source, cause, tmp_path, capsys):
    assert publish(tmp_path, SOLUTION, source) == 2
    message = capsys.readouterr().err
    assert "cell 2, which starts" in message and cause in message and not contents(tmp_path / "site")


def test_an_instructors_exercise_shows_its_task_and_names_its_module_without_copying_it(tmp_path, capsys):
    (tmp_path / "course.py").write_text(
        "from explainer import exercises\n"
        "exercises.define('add-one', [1], lambda x: x + 1, task='Add one if x < 9.')  # SECRET\n"
        "twice = exercises.define('double', [1], lambda x: 2 * x, task='Double it.')\n"
    )
    cells = [
        "import json, numpy, course\nfrom numba import cuda\nfrom explainer import exercises, simulate",
        "def kernel(out):\n    out[cuda.grid(1)] = 1\nsimulate(kernel, 1, 1, numpy.zeros(1))",
        "def add_one(x): ...\nexercises.check('add-one', add_one)",
        "def double(x): ...\nreport = exercises.check(course.twice, double)",
    ]
    assert publish(tmp_path, *cells) == 0
    site = contents(tmp_path / "site")
    for words in ("Add one if x &lt; 9.", "Double it.", "does not include: <code>course</code>."):
        assert words in site["week.html"]
    assert "are not published: course\n" in capsys.readouterr().err and "SECRET" not in str(site)


OWN_EXERCISES = """
from explainer import exercises

def private(x):
    return x + 1  # SECRET

def shared(x):
    return x + 1  # SHARED

exercises.define("private", [1], private, solution=private, hints=["Use `+` if <b>x</b> is a number."])
exercises.define("shared", [1], shared, solution=shared)
namesake = exercises.Exercise("round_up", [1], private, solution=private)
"""


def test_an_instructors_solution_is_published_only_where_a_tag_asks_for_it(tmp_path):
    (tmp_path / "course.py").write_text(OWN_EXERCISES)
    cells = [
        "import course\nfrom explainer import exercises",
        "exercises.check('private', lambda x: ...)",
        "exercises.check(course.namesake, lambda x: ...)",
        tagged("show-solution", "exercises.check('shared', lambda x: ...)"),
    ]
    assert publish(tmp_path, *cells) == 0
    site = contents(tmp_path / "site")
    assert "SECRET" not in str(site) and "SHARED" in site["week.html"]
    assert site["week.html"].count("Show the solution") == 1
    assert "Use <code>+</code> if &lt;b&gt;x&lt;/b&gt; is a number." in site["week.html"]


def test_a_built_in_solution_stays_private_in_a_notebook_that_has_nbgrader_solutions(tmp_path):
    exercise = "from explainer import exercises\nexercises.check('round_up', lambda offset, align: ...)"
    assert publish(tmp_path, SOLUTION, exercise) == 0
    page = contents(tmp_path / "site")["week.html"]
    assert "Show hint 1" in page and "Show the solution" not in page
