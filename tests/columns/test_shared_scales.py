"""The order of labels from the joint answers, and answers that lie off the scale."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score

from mixtura import InputError, Mixture, MixtureImputer, load, read_table
from mixtura.columns.batteries import shared_scales
from mixtura.table import as_table

WORDS = ["ko", "ba", "zu", "mi", "xe", "do", "va", "ce", "ru", "fi", "lo", "ni", "ta"]
AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
SPANISH = ["Muy en desacuerdo", "En desacuerdo", "Ni de acuerdo ni en desacuerdo"]
SPANISH += ["De acuerdo", "Muy de acuerdo"]


def spelled(codes, labels=WORDS, prefix="q"):
    cells = np.array([*labels, None], dtype=object)[codes]
    return pl.DataFrame({f"{prefix}{j}": column.tolist() for j, column in enumerate(cells.T)})


def planted(seed, n=800, items=10, steps=5, off=0, traits=1):
    """A third of the items are reverse-keyed, some people often answer off the scale, and 5% of
    the cells are holes."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n, traits))[:, np.arange(items) % traits]
    latent = (shared + rng.normal(size=(n, items))) * np.where(np.arange(items) % 3 == 2, -1, 1)
    cuts = ndtri(np.arange(1, steps) / steps)
    codes = np.digitize(latent / 2**0.5 + rng.normal(0, 0.3, items), cuts)
    for label in range(steps, steps + off):
        codes[rng.random(codes.shape) < rng.beta(1, 11, (n, 1))] = label
    return np.where(rng.random(codes.shape) < 0.05, -1, codes)


def found(frame):
    table = as_table(frame)
    return {name: rule["scale"] for name, rule in shared_scales(table, table.names)[0].items()}


def either_way(scale):
    return scale, scale[::-1]


@pytest.mark.parametrize(
    ("n", "items", "steps", "off", "traits"),
    [
        (800, 10, 3, 0, 1),
        (800, 10, 3, 1, 1),
        (100, 20, 4, 0, 1),
        (800, 10, 4, 1, 2),
        (2000, 3, 5, 0, 1),
        (800, 12, 5, 2, 3),
        (300, 100, 7, 1, 4),
        (30_000, 6, 11, 2, 1),
    ],
)
def test_the_planted_order_is_found(n, items, steps, off, traits):
    scales = found(spelled(planted(0, n, items, steps, off, traits)))
    assert len(scales) == items and scales["q0"] in either_way(WORDS[:steps])


@pytest.mark.parametrize("seed", range(4))
def test_a_trait_within_distant_groups_shows_the_order(seed):
    rng = np.random.default_rng(seed)
    centres = np.array([[1, -1] * 4, [-1, 1] * 4, [1, 1, -1, -1] * 2])[rng.integers(3, size=300)]
    latent = centres + rng.normal(0, 0.6, (300, 1)) + rng.normal(0, 0.6, (300, 8))
    codes = np.digitize(latent, [-1.5, -0.5, 0.5, 1.5])
    assert found(spelled(codes))["q0"] in either_way(WORDS[:5])


def test_two_batteries_with_labels_in_common_and_an_item_that_lacks_one():
    first, second = planted(1, off=1), planted(2, off=1)
    first[first[:, 0] == 4, 0] = 3
    labels = [*WORDS[6:8], WORDS[2], *WORDS[8:10], WORDS[5]]
    scales = found(spelled(first).hstack(spelled(second, labels, "r")))
    assert len(scales) == 20 and scales["q0"] in either_way(WORDS[:5])
    assert scales["r0"] in either_way(labels[:5])


def test_the_order_of_the_rows_plays_no_part():
    """Every other row is blank, and a sample takes one in two."""
    codes = np.full((40_000, 3), -1)
    codes[::2] = planted(0, 20_000, 3)
    assert found(spelled(codes))["q0"] == found(spelled(codes[::-1]))["q0"]


def test_the_answers_tell_when_not_sure_is_the_middle():
    labels = [*AGREEMENT[:2], "Not sure", *AGREEMENT[3:]]
    assert found(spelled(planted(3), labels))["q0"] == labels


def test_a_declared_order_wins():
    frame, order = spelled(planted(4)), sorted(WORDS[:5])
    assert not found(frame.cast(pl.Enum(order)))
    assert not found(spelled(planted(4), ["2 b", "1 a", "3 c", "5 e", "4 d"]))


def nominal(kind, rng, n=1500):
    labels, classes = rng.integers(4, 8), rng.integers(4, size=n)
    if kind == "choices":
        tastes = rng.normal(0, 1.2, (4, labels))[classes]
        return np.argsort(tastes + rng.gumbel(size=(n, labels)))[:, :3]
    if kind == "loyal":
        favourites = rng.integers(labels, size=(n, 1))
        return np.where(rng.random((n, 6)) < 0.6, favourites, rng.integers(labels, size=(n, 6)))
    if kind == "votes":
        yes = rng.normal(size=(n, 1)) * rng.normal(0, 2, 12) + rng.normal(size=(n, 12)) > 0
        return np.where(rng.random((n, 12)) < rng.beta(1, 6, (n, 1)), 2, yes)
    chances = rng.dirichlet(np.ones(labels), (4, 8))[classes * (kind == "classes")]
    return (chances.cumsum(axis=2) < rng.random((n, 8, 1))).sum(axis=2)


@pytest.mark.parametrize("kind", ["noise", "classes", "loyal", "choices", "votes"])
def test_nominal_items_get_no_order(kind):
    assert not any(found(spelled(nominal(kind, np.random.default_rng(s)))) for s in range(8))


@pytest.mark.parametrize("name", ["splice", "un_votes"])
def test_bases_and_votes_get_no_order(shared, name):
    assert not found(read_table(shared / "corpus" / f"{name}.csv.gz"))


def test_a_real_scale_without_its_numbers(shared):
    frame = pl.read_csv(shared / "corpus" / "anes_2000.csv.gz").select("^(MORAL|CARES|KNOW).$")
    scales = found(frame.select(pl.all().str.slice(2)))
    order = ["Extremely well", "Quite well", "Not too well", "Not well at all"]
    assert scales["MORALG"] in either_way(order)


@pytest.mark.parametrize(
    ("name", "family", "notice"),
    [
        ("spanish_scale", "auto", "Found the order"),
        ("spanish_scale", "ordinal:" + ",".join(SPANISH), "One continuous trait"),
        ("not_sure", "auto", '"Not sure" off the scale'),
    ],
)
def test_reported_scales(shared, name, family, notice):
    frame = pl.read_csv(shared / "reported" / f"{name}.csv")
    model = Mixture(families=family).fit(frame.drop("truth"))
    assert model.n_clusters_ == 3 and adjusted_rand_score(frame["truth"], model.labels_) > 0.9
    assert any(notice in text for text in model.notices_)


def test_a_named_family_and_count_have_no_trait():
    model = Mixture(2, families="ordinal").fit(planted(5, 300).clip(0))
    assert "trait_loading" not in model.parameters_["parameter"]


def test_an_answer_off_the_scale_is_a_hole_with_a_probability_of_its_own():
    codes = planted(6, 300, 4, off=1)
    order, classes = "ordinal:" + ",".join(WORDS[:5]), np.arange(300) % 2
    kept = Mixture(2, families=f"{order},({WORDS[5]})").fit(spelled(codes), labels=classes)
    blank = Mixture(2, families=order).fit(spelled(np.where(codes == 5, -1, codes)), labels=classes)
    counts = np.array([(codes == 5).sum(axis=0), ((codes >= 0) & (codes < 5)).sum(axis=0)])
    binomial = -counts.sum(axis=0) @ entropy(counts)
    assert kept.log_likelihood_ == pytest.approx(blank.log_likelihood_ + binomial, abs=1e-3)
    assert kept.n_parameters_ == blank.n_parameters_ + 4
    with pytest.raises(InputError, match="in parentheses"):
        Mixture(2, families=order).fit(spelled(codes))


def test_an_answer_off_the_scale_is_kept_and_a_saved_model_reads_it_alike(tmp_path):
    frame = spelled(planted(7, 400, 6, off=1))
    filled = MixtureImputer(2).fit_transform(frame)
    assert all((column == filled[column.name]).all() for column in frame)
    assert not any(column.has_nulls() for column in filled)
    model = Mixture(2).fit(frame)
    model.save(tmp_path / "model.json")
    assert set(model.families_.values()) == {"ordinal"}
    few = load(tmp_path / "model.json").score_samples(frame[:3])
    assert few == pytest.approx(model.score_samples(frame)[:3])
    drawn = model.sample(4000)[0]["q0"]
    assert (drawn == WORDS[5]).mean() == pytest.approx((frame["q0"] == WORDS[5]).mean(), abs=0.02)


def test_the_rule_keeps_the_scale():
    table = as_table(spelled(planted(8, off=1)))
    rules = table.amended(shared_scales(table, table.names)[0]).rules()
    new = as_table({"q0": [WORDS[5], WORDS[3], WORDS[0], WORDS[1]]}).with_rules(rules)
    assert list(new.categories("q0").levels[:3]) in either_way([WORDS[0], WORDS[1], WORDS[3]])
    assert new.off_scale("q0") == (WORDS[5],)
    with pytest.raises(InputError, match="damaged"):
        table.with_rules({"q0": {"scale": "ko"}})
