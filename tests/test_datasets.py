import numpy as np
import pytest

import explainer as ex
from explainer import datasets


def test_the_real_graphs_have_their_published_counts():
    assert ex.count_triangles(datasets.karate_club()) == 45
    assert ex.count_triangles(datasets.les_miserables()) == 467


def test_the_lesson_graphs_letters_are_its_keys():
    assert "".join(datasets.lesson_graph().labels) == "ABCDEFGHI"


@pytest.mark.parametrize(
    "generate", [datasets.uniform, datasets.skewed, datasets.hubs, datasets.kronecker_edges]
)
def test_the_same_seed_gives_the_same_data(generate):
    first, again, other = (np.asarray(generate(seed=seed)[0]).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_skew_concentrates_the_work():
    works = [ex.build_plan(*datasets.skewed(skew=skew)).work for skew in (0, 1)]
    assert works[1].max() > 4 * works[0].max()


def test_the_looped_star_has_little_work_and_hubs_fill_every_column():
    plan = ex.build_plan(*datasets.looped_star(1000))
    assert (plan.row_count, plan.total_work) == (2001, 3001)
    assert (plan.xy_yz_end - plan.xy_yz_start).sum() == 1_003_001
    assert all(np.bincount(column).max() == 50 for r in datasets.hubs(50) for column in (r.col0, r.col1))


def test_an_impossible_size_is_refused():
    with pytest.raises(ex.InputError, match="rows"):
        datasets.skewed(rows=10, keys=3)
    with pytest.raises(ex.InputError, match="scale"):
        datasets.kronecker(scale=31)
