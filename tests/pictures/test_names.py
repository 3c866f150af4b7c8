"""A picture shows the user's ids, or abbreviations with a legend, and never a key."""

import warnings

import networkx
import pytest
from matplotlib.text import Text

import explainer as ex
from explainer import viz
from explainer.pictures.figures.naming import KeyNames

NUMBERS = [(1, 2), (2, 3), (1, 3), (3, 100), (100, 4), (4, 3)]
SCRIPTS = [("王小明", "김민준"), ("김민준", "अनिल"), ("अनिल", "<b>Ann</b>"), ("<b>Ann</b>", "김민준")]


def plan_of(edges):
    return ex.build_plan(*ex.Graph(edges).relations(), 4)


def texts(figure):
    return {text.get_text().replace("\xa0", " ") for text in figure.findobj(Text)}


def test_a_name_is_abbreviated_only_where_it_does_not_fit():
    long = "Alexandra Johnson-Whitfield the Younger"
    shown = texts(viz.plot_block_output(ex.run_plan(plan_of([*NUMBERS, (3, long), (4, long)]))))
    assert {"1", "2", "3", "4", "100", "AJ", f"AJ = {long}"} <= shown


def test_abbreviations_differ_even_where_names_start_alike():
    people = [f"Alexandra Johnson {number}" for number in range(40)] + ["Al", "a"]
    plan = plan_of([(person, "AJ") for person in people])
    names = KeyNames(plan)
    for is_still in (True, False):
        assert len({names.abbreviation(key, is_still) for key in range(43)}) == 43


def test_the_relations_of_twenty_long_names_still_have_text_in_their_cells():
    plan = plan_of(
        [(f"Person {a}", f"Person {b}") for a, b in networkx.gnm_random_graph(20, 70, seed=1).edges]
    )
    assert len(viz.plot_relations(plan, row=50).axes[0].texts) > 6 * 30


def test_any_script_is_readable_as_text_with_no_warning():
    plan = plan_of(SCRIPTS)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # The oldest ipywidgets raises these two itself.
        warnings.filterwarnings("ignore", "The `ipykernel.comm.Comm`|Deprecated in traitlets 4.1")
        figure, explorer = viz.plot_relations(plan), viz.explore_join(ex.run_plan(plan))
        for html in (
            figure._repr_html_(),
            explorer._repr_mimebundle_()[0]["text/html"],
            explorer._view.frame["marks"],
        ):
            assert all(name in html for name in ("王小明", "김민준", "अनिल")) and "<b>" not in html
        assert "김민준" in viz.explore_plan(plan).caption


def test_the_trace_gives_the_name_of_a_key():
    launch = ex.run_plan(plan_of(NUMBERS), "simulator", threads_per_block=4).launches[0]
    assert "(the key of 1)" in viz.explore_trace(launch).caption


@pytest.mark.parametrize("unit", [1, 4, 12])
def test_rows_keep_their_numbers_at_a_small_unit(unit):
    assert "row 0" in texts(viz.plot_blocks(ex.build_plan(*ex.datasets.skewed(128, 64, 1.5), unit)))
