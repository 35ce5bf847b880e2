"""The browser example's page in Chromium, served from the repository as its instructions say."""

import json
import queue
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
from browsers import NEEDS_CHROMIUM, WIDTHS, chromium

pytestmark = NEEDS_CHROMIUM
# The numbers decide unless they are halfway, where rough or blank bark is an oak's and smooth bark an elm's.
MIXTURE = gmmnet.Mixture.of(
    weights=[0.5, 0.5],
    means=[[1666, 0], [1664, 2]],
    covariances=[[1, 1], [1, 1]],
    labels=["oak", "elm"],
    columns=["price", "bark", "top width"],
    described={
        "levels": [{"column": 1, "values": ["rough, deep", "smooth", None], "pooled": []}],
        "warps": [],
        "marked": [],
        "units": [{"column": 0, "prefix": "$", "suffix": "", "mark": "."}],
    },
    log_levels=np.log([[0.6, 0.1, 0.3], [0.1, 0.8, 0.1]]),
)
HEADER = "price,bark,top width\n"
ANSWERS = {
    'id,Top_Width,bark,price\r\na,1,"rough, deep","$1,665"\r\nb,"1", smooth,1665\r\n\r\nc,1,NA,1665\r\n': (
        "Row 2: oak certified\nRow 3: elm certified\nRow 5: oak certified"
    ),
    "price\tbark\ttop width\n1664\tnew\t\n\t\t": "Row 2: elm certified\nRow 3: cannot be scored",
    "price;bark;top width\n1666;smooth;-0,5": "Row 2: oak certified",
    "price,width\n666,0": 'The first row must name the model\'s columns, and it lacks "bark", "top width".',
    HEADER + "666,,0\n0,,666O.759": 'Row 3, column "top width": "666O.759" is not a number.',
    HEADER + "666,,0,1": "Row 2: there should be 3 cells, but there are 4.",
    HEADER + '666,"smooth,0': "Row 2: a quotation mark is not closed where its cell ends.",
}
# Under /broken/ the server has the page but not its runtime, as before `npm install`.
DRIVER = """<!doctype html><body><script type="module">
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const choose = (input, file) => {
  const chosen = new DataTransfer();
  chosen.items.add(file);
  input.files = chosen.files;
  for (const type of ["input", "change"]) input.dispatchEvent(new Event(type, { bubbles: true }));
};
const seen = {};
for (const [turn, width] of WIDTHS.entries()) for (const root of ["", "/broken"]) {
  const frame = Object.assign(document.createElement("iframe"), { width, src: `${root}/examples/browser/` });
  await new Promise((resolve) => { frame.onload = resolve; document.body.append(frame); });
  const page = frame.contentDocument, form = page.querySelector("form"), answer = page.querySelector("pre");
  const model = await (await fetch(turn ? "/raw.onnx" : "/codes.onnx")).blob(), answers = {};
  choose(form.elements.model, new File([model], "model.onnx"));
  const alerts = [...page.querySelectorAll("[role=alert]")].map((node) => node.innerText);
  for (const rows of ROWS) {
    form.elements.rows.value = turn && !root ? "" : rows;
    if (turn) choose(form.elements.table, new File(["\\uFEFF", rows], "rows.csv"));
    while (!form.elements.rows.value) await pause(20);
    page.querySelector("button").click();
    do await pause(100); while (!root && !answer.textContent);
    answers[rows] = answer.innerText;
  }
  choose(form.elements.model, new File(["no model"], "model.gmmnet"));
  answers.afterChange = answer.innerText;
  page.querySelector("button").click();
  do await pause(100); while (!root && !answer.textContent);
  answers.noModel = answer.innerText.split(".")[0];
  const overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  seen[width + root] = { answers, alerts, overflow, stayed: frame.contentDocument === page };
}
fetch("/seen", { method: "POST", body: JSON.stringify(seen) });
</script>"""


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        if path in ("/driver.html", "/raw.onnx", "/codes.onnx"):
            return str(self.server.folder / path[1:])
        return super().translate_path(path.removeprefix("/broken") if "/examples/" in path else path)

    def do_POST(self):
        self.server.posted.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        self.server.paths.append(self.path)


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """What the driver saw, and every path that was asked for."""
    runtimes.node()  # which skips unless the runtime is installed
    folder = tmp_path_factory.mktemp("example")
    for name in ("raw", "codes"):
        gmmnet.export(gmmnet.compile(MIXTURE, blanks=1), folder / f"{name}.onnx", raw=name == "raw")
    driver = DRIVER.replace("WIDTHS", json.dumps(WIDTHS)).replace("ROWS", json.dumps([*ANSWERS]))
    (folder / "driver.html").write_text(driver)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=runtimes.ROOT)) as server:
        server.folder, server.posted, server.paths = folder, queue.Queue(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/driver.html"
        with subprocess.Popen(chromium(folder, "--js-flags=--liftoff-only", address)) as browser:
            try:
                return json.loads(server.posted.get(timeout=300)), server.paths
            finally:
                browser.terminate()
                server.shutdown()


@pytest.mark.parametrize("width", WIDTHS)
def test_a_table_gets_numbered_labels_and_a_fault_its_row_and_column(visit, width):
    """The narrow page has the form that takes codes and pasted rows, and the wide one raw and a file."""
    answers = ANSWERS | {"afterChange": "", "noModel": "This is no ONNX file"}
    assert visit[0][str(width)] == {"answers": answers, "alerts": [], "overflow": 0, "stayed": True}


@pytest.mark.parametrize("width", WIDTHS)
def test_without_its_script_the_page_says_so_and_sends_nothing(visit, width):
    seen, paths = visit[0][f"{width}/broken"], visit[1]
    (alert,) = seen["alerts"]
    assert "has not loaded" in alert
    assert (seen["stayed"], seen["overflow"], set(seen["answers"].values())) == (True, 0, {""})
    assert "/broken/examples/browser/classify.js" in paths
    assert [path for path in paths if "?" in path] == []


def test_the_manual_gives_the_command_that_serves_the_page():
    manual = (runtimes.ROOT / "docs/deployment.md").read_text("utf-8")
    assert "python -m http.server --bind 127.0.0.1" in manual
