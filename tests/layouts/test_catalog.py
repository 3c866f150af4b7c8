import json
import re

import pytest
from cases import DATA, shared

import explainer as ex
from explainer.data.plan_struct import FIELDS
from explainer.layouts import catalog, parse_rust

MEASURED = json.loads((DATA / "measured.json").read_text())
WORK_PLAN = "WcojTriangleHgWorkPlanU32"


def page(name):
    return shared(f"layouts/pages/{name}.txt").read_text()


def assert_measured(source, name):
    assert len(MEASURED[name]) == 9
    for target, measured in MEASURED[name].items():
        layout = source.layout(name, target)
        offsets = [field.offset for field in layout.fields]
        assert (layout.size, layout.align, offsets) == (
            measured["size"],
            measured["align"],
            [*measured["offsets"].values()],
        )


@pytest.mark.parametrize("name", MEASURED)
def test_the_catalog_matches_what_the_compilers_measured(name):
    assert_measured(catalog, name)


@pytest.mark.parametrize("name", MEASURED)
def test_a_pasted_rustdoc_page_matches_what_the_compilers_measured(name):
    assert_measured(parse_rust(page(name)), name)
    assert_measured(parse_rust("\ufeff" + page(name).replace("\n", "\r\n")), name)


@pytest.mark.parametrize("name", catalog.names())
def test_an_entry_shows_the_traits_that_its_page_lists(name):
    entry = catalog.entry(name)
    listed = set(re.findall(rf"^impl(?:<'a>)? (!?\w+)(?:<\w+>)? for {name}", page(name), re.MULTILINE))
    shown = {key if trait.holds else f"!{key}" for key, trait in entry.traits.items() if trait.is_listed}
    assert shown == listed
    assert entry.description and all(field.description for field in entry.fields)


def test_the_reasons_come_from_the_fields():
    assert "Dispatchable is a raw pointer" in catalog.entry("DML_BINDING_TABLE_DESC").traits["Send"].reason
    assert "unsafe impl" in catalog.entry("CooperativeMatrixPropertiesKHR").traits["Sync"].reason
    assert "borderColor holds floats" in catalog.entry("cudaTextureDesc").traits["Eq"].reason


def test_the_work_plan_has_fields_and_no_offsets():
    assert tuple(field.name for field in catalog.entry(WORK_PLAN).fields) == FIELDS
    for source in (catalog, parse_rust(page(WORK_PLAN))):
        with pytest.raises(ex.InputError, match="unspecified"):
            source.layout(WORK_PLAN)
