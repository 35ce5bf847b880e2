"""The page as a real browser lays it out, on a phone and on a desk, in both themes."""

import html
import json
import re
import string
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp, softmax
from sklearn import metrics

import gmmnet
import reference
import reference_cells
from browsers import NEEDS_CHROMIUM, WIDTHS, chromium
from cluster_tables import birds
from gmmnet import cli
from report_cases import AWKWARD, extreme_page, with_threshold
from samples import random_mixture

pytestmark = NEEDS_CHROMIUM
at_both_widths = pytest.mark.parametrize("width", WIDTHS)

EXTREME = ["awkward", "narrow", "single", "wide"]
PAGES = [*EXTREME, "letters", "renamed", "density", "network", "clusters"]
COLUMNS, LETTERS, MISTYPED = [f"f{index}" for index in range(8)], [*string.ascii_uppercase], 11
MIXTURE = random_mixture(0, 8, 26, gap=6, labels=LETTERS, metadata={"target": "letter"}).replace(
    columns=COLUMNS
)
X, Y = MIXTURE.sample(2000, 1)
X = X.round(2)
X[MISTYPED, 3] = 99999
MIXTURE = with_threshold(MIXTURE, X, 0.0265)
LOG_JOINT = reference.log_joint(MIXTURE, X)
PREDICTED, TRUTH = np.array(LETTERS)[LOG_JOINT.argmax(axis=1)], np.searchsorted(LETTERS, Y)
FLAGGED = logsumexp(LOG_JOINT, axis=1) < MIXTURE.outlier_threshold
IS_ANOMALY = (Y == "Q") | (FLAGGED & (np.arange(len(Y)) % 3 == 0))


def run_chromium(folder, content, *arguments):
    page = folder / "page.html"
    page.write_text(content, encoding="utf-8")
    command = chromium(folder, *arguments, page.as_uri())
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, pages = tmp_path_factory.mktemp("pages"), {name: extreme_page(name) for name in EXTREME}
    model_file, table, page = (str(folder / name) for name in ("m.gmmnet", "t.csv", "page.html"))
    for name, model, labels, options in (
        ("letters", MIXTURE, {"letter": Y}, []),
        ("renamed", MIXTURE, {"glyph": Y}, []),
        (
            "density",
            MIXTURE.replace(labels=None, kind_of_model="density", metadata={}),
            {"odd": 1 * IS_ANOMALY},
            ["--target", "odd"],
        ),
        ("network", gmmnet.compile(MIXTURE), {"letter": Y}, []),
    ):
        gmmnet.save(model, model_file)
        pd.DataFrame(X, columns=COLUMNS).assign(**labels).to_csv(table, index=False)
        assert cli.run(["report", model_file, table, "-o", page, *options]) == 0
        pages[name] = Path(page).read_text("utf-8")
    long_names = birds().rename(columns=lambda name: name if name == "kind" else f"{name} {'measured_' * 4}")
    long_names.replace("gull", "kittiwake").to_csv(table, index=False)
    assert cli.run(["cluster", table, "--ignore", "kind", "-o", model_file]) == 0
    assert cli.run(["report", model_file, table, "--target", "kind", "-o", page]) == 0
    return pages | {"clusters": Path(page).read_text("utf-8")}


def measured(folder, pages, *arguments):
    """Each page at each width, in frames so that one start of the browser measures them all."""
    frames = [
        f'<iframe id="{name} {width}" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for name, page in pages.items()
        for width in WIDTHS
    ]
    script = Path(__file__).with_name("measure.js").read_text("utf-8")
    content = f'<!DOCTYPE html><meta charset="utf-8"><pre></pre><script>{script}</script>{"".join(frames)}'
    dom = run_chromium(folder, content, "--dump-dom", *arguments)
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


@pytest.fixture(scope="module")
def layouts(pages, tmp_path_factory):
    return measured(tmp_path_factory.mktemp("light"), pages, "--blink-settings=preferredColorScheme=1")


@pytest.fixture(scope="module")
def dark_layouts(pages, tmp_path_factory):
    letters = {"letters": pages["letters"]}
    return measured(tmp_path_factory.mktemp("dark"), letters, "--blink-settings=preferredColorScheme=0")


@at_both_widths
@pytest.mark.parametrize("name", PAGES)
def test_the_page_fits_the_screen_and_is_legible(layouts, name, width):
    layout = layouts[f"{name} {width}"]
    assert (layout["overflow"], layout["openOverflow"], layout["scripts"], layout["requests"]) == (
        0,
        0,
        0,
        [],
    )
    assert len(layout["images"]) == {"single": 2, "renamed": 2, "density": 2, "narrow": 4}.get(name, 3)
    assert layout["classesHiddenAcross"] == 0
    assert all(scale is not None and 0.7 < scale < 1.4 for scale in layout["images"])
    assert layout["smallest"] >= 12


def test_awkward_names_are_displayed_as_typed(layouts):
    assert all(name in layouts["awkward 1280"]["text"] for name in AWKWARD)


def row_of(card):
    return int(re.match(r"Row ([\d,]+)", card)[1].replace(",", "")) - 1


def has_cells(card):
    return all(
        f"{name} = {value:g}" in card for name, value in zip(COLUMNS, X[row_of(card)] + 0, strict=True)
    )


@at_both_widths
def test_every_outlier_is_listed_with_its_cells_label_and_reason(layouts, width):
    cards = layouts[f"letters {width}"]["outliers"]
    assert sorted(map(row_of, cards)) == np.flatnonzero(FLAGGED).tolist()
    assert len(cards) == 53
    assert all(has_cells(card) and f"is labelled {Y[row_of(card)]}" in card for card in cards)
    assert all(re.search("was expected|Odd together f.* is .* f.* is |Unusual f", card) for card in cards)
    expected = reference_cells.expected_and_surprise(MIXTURE, X[[MISTYPED]] * (np.arange(8) != 3))[0, 0, 3]
    assert f"Surprising f3 = 99999, where {expected:.4g} was expected" in cards[0]


@at_both_widths
def test_the_most_confident_mistakes_are_listed_with_their_cells_labels_and_reasons(layouts, width):
    cards, odds = (
        layouts[f"letters {width}"]["mistakes"],
        LOG_JOINT.max(axis=1) - LOG_JOINT[range(2000), TRUTH],
    )
    assert [*map(row_of, cards)] == np.argsort(-odds)[:100].tolist()
    for card in cards:
        row = row_of(card)
        assert re.search(
            f"is labelled {Y[row]} .* but was given {PREDICTED[row]} .* points? for {PREDICTED[row]} f", card
        )
        assert has_cells(card)


@at_both_widths
def test_columns_are_ranked_outlier_rates_given_and_calibration_judged(layouts, width):
    layout, probabilities = layouts[f"letters {width}"], softmax(LOG_JOINT, axis=1)
    without = [reference.log_joint(MIXTURE, np.where(np.arange(8) == at, np.nan, X)) for at in range(8)]
    moves = ((softmax(without, axis=2) - probabilities) ** 2).sum(axis=(1, 2))
    assert sorted(layout["columns"]) == COLUMNS
    assert layout["columns"].index(COLUMNS[moves.argmax()]) < layout["columns"].index(COLUMNS[moves.argmin()])
    counts = [f"{letter} {FLAGGED[letter == Y].sum()} of {(letter == Y).sum()}" for letter in LETTERS]
    assert sorted(line.rpartition(" ")[0] for line in layout["rates"]) == counts
    assert layout["verdict"][0].startswith("The model is well calibrated.")


@at_both_widths
def test_26_classes_have_a_matrix_with_counts_a_grid_and_a_scale_and_a_whole_table(layouts, width):
    layout, counts = layouts[f"letters {width}"], metrics.confusion_matrix(Y, PREDICTED)
    rows = [
        [letter, *(str(count or "") for count in row)] for letter, row in zip(LETTERS, counts, strict=True)
    ]
    matrix = layout["matrix"]
    assert matrix["cells"] == [["", *LETTERS], *rows]
    assert (matrix["grid"], len(matrix["scale"]), matrix["showsBothEnds"]) == ("1px", 6, True)
    assert (matrix["hiddenAcross"] > 0) == ("scroll it sideways" in layout["text"]) == (width == 390)
    assert (layout["classes"], set(layout["hiddenBelow"])) == (26, {0})


@at_both_widths
def test_a_mistyped_cell_is_kept_out_of_the_headline_and_named(layouts, width):
    layout, losses = layouts[f"letters {width}"], -log_softmax(LOG_JOINT, axis=1)[range(2000), TRUTH]
    assert layout["tiles"][1].startswith(
        f"Log-loss {np.delete(losses, MISTYPED).mean():.3g} without 1 extreme row"
    )
    (notice,) = layout["notices"]
    assert f"the log-loss is {losses.mean():.3g}" in notice
    assert "row 12, which has f3 = 99999, where" in notice


@at_both_widths
def test_labels_under_another_name_are_pointed_out(layouts, width):
    (notice,) = layouts[f"renamed {width}"]["notices"]
    assert all(word in notice for word in ("no error", "letter", "--target", "glyph"))


@at_both_widths
def test_a_density_s_page_speaks_of_anomalies_and_never_of_classes(layouts, width):
    layout, scores = layouts[f"density {width}"], logsumexp(LOG_JOINT, axis=1)
    for name in ("density", "single"):
        assert not re.findall(
            "class|label|(?<!rounding )error", layouts[f"{name} {width}"]["text"], re.IGNORECASE
        )
    assert [" ".join(tile.split()[:2]) for tile in layout["tiles"][1:3]] == [
        f"Precision {metrics.precision_score(IS_ANOMALY, FLAGGED):.1%}",
        f"Recall {metrics.recall_score(IS_ANOMALY, FLAGGED):.1%}",
    ]
    assert layout["tiles"][0].startswith(f"ROC area {metrics.roc_auc_score(IS_ANOMALY, -scores):.4f}")
    assert [IS_ANOMALY[row_of(card)] for card in layout["outliers"]] == [
        "marked as an anomaly" in card for card in layout["outliers"]
    ]


@at_both_widths
def test_a_network_s_page_lists_rows_and_names_the_network_in_english(layouts, width):
    layout = layouts[f"network {width}"]
    assert "This is the exact network" in layout["text"]
    assert "A exact" not in layout["text"]
    assert len(layout["mistakes"]) == 100
    assert all(map(has_cells, layout["mistakes"]))


@at_both_widths
def test_a_clustering_s_page_speaks_of_clusters_and_shows_its_groups_whole(layouts, width):
    layout = layouts[f"clusters {width}"]
    assert "class" not in layout["text"].partition("Networks and their certificates")[0].lower()
    assert layout["groups"] == {"hiddenAcross": 0, "lines": [1, 1, 1]}
    assert set(layout["traitLines"]) == {1}


def luminance(layers):
    """Of CSS colours laid one over another, as the accessibility guidelines define it."""
    colour = np.zeros(3)
    for layer in layers:
        *channels, alpha = [*map(float, re.findall(r"[\d.]+", layer)), 1][:4]
        colour += alpha * (np.array(channels) / 255 - colour)
    return np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@at_both_widths
@pytest.mark.parametrize("is_dark", [False, True])
def test_the_page_follows_the_reader_s_theme_and_all_its_text_stands_out(
    layouts, dark_layouts, width, is_dark
):
    layout = (dark_layouts if is_dark else layouts)[f"letters {width}"]
    ink, paper = (
        np.array([(luminance([ink]), luminance(layers)) for ink, *layers in layout["colours"]]).T + 0.05
    )
    assert ((ink / paper if is_dark else paper / ink) >= 4.5).all()
    assert {"invert" in each for each in layout["filters"]} == {is_dark}


def test_the_largest_page_prints_on_a_few_sheets(tmp_path):
    run_chromium(tmp_path, extreme_page("wide"), f"--print-to-pdf={tmp_path / 'page.pdf'}")
    assert 3 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) <= 8
