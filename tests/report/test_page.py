import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import mixtura
from mixtura.analysis.explanation import explain
from mixtura.report.page import render
from mixtura.report.results import Assignment, comparison

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())
        self.tags = {tag for tag, _ in self.elements}
        self.images = [attributes for tag, attributes in self.elements if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)


def drawing(image):
    kind, content = image["src"].split(",")
    assert kind == "data:image/svg+xml;base64"
    return ElementTree.fromstring(base64.b64decode(content))


@pytest.fixture(scope="module")
def html(species):
    return species.report()


def test_the_page_opens_with_the_finding(html, species):
    text = Page(html).text
    parts = ["3 clusters in 344 rows", "Cluster 2", "The evidence", "To repeat this run"]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)
    best = species.candidates_.filter(pl.col("n_clusters") != 3)["icl"].min()
    assert f"{best - species.icl_:,.1f} points of ICL behind" in text
    assert all(f"{size} rows" in text for size in np.bincount(species.labels_))
    assert all(notice in text for notice in species.notices_)
    assert "ignored species, sex, year" in text


def test_the_table_holds_each_clusters_mean(html, species, penguins):
    mass = pl.read_csv(penguins, null_values="NA")["body_mass_g"].to_numpy()
    means = [np.nanmean(mass[species.labels_ == k]) for k in range(3)]
    assert " ".join(f"{mean:,.0f}" for mean in [*means, np.nanmean(mass)]) in Page(html).text


def test_the_call_repeats_the_fit(html, species, penguins):
    (call,) = (piece for piece in Page(html).pieces if piece.startswith("mixtura.Mixture("))
    again = eval(call, {"mixtura": mixtura, "table": penguins})
    assert again.fitted_.summary == species.fitted_.summary


def test_the_users_style_neither_changes_the_page_nor_is_changed(html, species):
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        assert species.report() == html
        assert dict(matplotlib.rcParams) == before


def test_the_page_needs_nothing_else_and_describes_its_figures(html):
    page = Page(html)
    assert not page.tags & {"script", "link", "iframe", "object"}
    saved = {link["download"]: link["href"] for tag, link in page.elements if tag == "a"}
    assert saved.keys() == {"profile.svg", "profile.png"}
    assert base64.b64decode(saved["profile.png"].split(",")[1]).startswith(b"\x89PNG")
    assert "Cluster 2" in "".join(drawing({"src": saved["profile.svg"]}).itertext())
    assert "url(" not in html
    assert len(page.images) == 13
    for image in page.images:
        assert len(image["alt"]) > 30
        assert len(list(drawing(image).iter())) > 20


def test_markup_in_names_stays_text(awkward, html):
    page, view = Page(awkward.report()), Page(awkward._repr_html_())
    assert page.tags <= Page(html).tags
    assert not view.tags & {"script", "img", "b"}
    assert not any("onload" in name for _, attributes in page.elements for name in attributes)
    for text in ("<script>alert(1)</script>", "{{ 7 * 7 }}", "<b>Customers of segment 8"):
        assert text in page.text
    assert "<script>alert(1)</script>" in view.text
    written = {text for image in page.images for text in drawing(image).itertext()}
    assert {"<img src=x>", "$^$", "_hidden"} <= written


def test_the_command_line_adds_true_sizes_checks_and_its_command(species):
    fitted = species.fitted_
    rows = Assignment.of(fitted, fitted.read(None, 1))
    document = {
        "sizes": [15_000, 12_000, 7000],
        "comparison": comparison(rows.reading.table, "species", rows.labels, fitted.cluster_names),
        "stability": {"resamples": {"n_runs": 20, "ari": 0.62, "jaccard": [0.9, 0.8, 0.41]}},
        "likelihood_ratio_test": {"n_clusters": 3, "p_value": 0.4},
    }
    explanation = explain(fitted, rows.reading, rows.posterior)
    text = Page(render(fitted, rows, explanation, document=document, command="fit <a>.csv")).text
    for part in (
        "in 34,000 rows",
        "21% of rows (7,000 rows)",
        "Adelie Chinstrap Gentoo",
        "fit <a>.csv",
    ):
        assert part in text
    for part in ("changed in part", "stability 0.41", "4 clusters fit no better than 3"):
        assert part in text
    assert "mixtura.Mixture(" not in text


def test_one_cluster_is_reported_as_no_groups():
    X = np.random.default_rng(0).normal(size=(100, 1))
    model = mixtura.Mixture([1, 2]).fit(X)
    assert "No distinct groups in 2 rows" in model.report(X=[[np.nan], [np.nan]])
    text = Page(model.report()).text
    assert "No distinct groups in 100 rows" in text
    assert "separated" not in text


def test_curves_and_rankings_are_drawn_and_described(curves):
    page = Page(curves.report())
    assert "thick curves are the clusters’ means" in page.text
    assert any("growth" in image["alt"] and "averages" in image["alt"] for image in page.images)
    assert any("typically 3, 2, 1" in image["alt"] for image in page.images)


def test_a_wide_table_gives_a_short_page():
    X = mixtura.make_mixture(60, 400, 2, covariance="VVI", separation=30)[0]
    html = mixtura.KMeans(2, n_init=1).fit(X).report()
    assert len(html) < 500_000
    assert "the 20 most powerful of 400 columns" in Page(html).text
    assert "mixtura.KMeans(" in html


def test_a_saved_model_reports_on_a_new_table(species, penguins, tmp_path):
    species.save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    html = model.report(tmp_path / "new.html", pl.read_csv(penguins, null_values="NA").head(1))
    assert (tmp_path / "new.html").read_text(encoding="utf-8") == html
    assert "fitted to 344 rows, and is applied here to 1." in html
    assert "3 clusters in 344 rows" in model._repr_mimebundle_()["text/html"]


def test_a_table_given_as_the_path_is_not_overwritten(species, tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b")
    with pytest.raises(mixtura.InputError, match=r"must end in \.html"):
        species.report(path)
    assert path.read_text() == "a,b"


def test_an_unfitted_model_keeps_scikit_learns_view():
    assert "Not fitted" in mixtura.Mixture()._repr_html_()
