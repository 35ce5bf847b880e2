// Writes what a reader would see in each frame's report into the <pre>, as JSON.
function measure({ contentDocument: page, contentWindow: view }) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.innerText.replace(/\s+/g, " ").trim());
  const style = (node) => view.getComputedStyle(node);
  const overflow = () => page.documentElement.scrollWidth - page.documentElement.clientWidth;
  const first = { overflow: overflow(), classes: all("#classes tbody tr").filter((row) => row.checkVisibility()).length };
  for (const fold of all("details")) fold.open = true;

  // The colours behind a node, from the page's own up to the node's.
  const behind = (node) => (node ? [...behind(node.parentElement), style(node).backgroundColor] : []);
  const worded = all("body *").filter((node) => [...node.childNodes].some((child) => child.data?.trim()) && node.checkVisibility());
  const matrix = page.querySelector(".matrix"), pane = matrix?.parentElement;
  if (pane) pane.scrollLeft = pane.scrollWidth;
  const isInPane = (node) => {
    const [inner, outer] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
    return inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
  };
  return {
    ...first,
    openOverflow: overflow(),
    images: [...page.images].map((image) => image.clientWidth / image.naturalWidth),
    filters: [...page.images].map((image) => style(image).filter),
    scripts: page.scripts.length,
    requests: view.performance.getEntriesByType("resource").map((entry) => entry.name),
    text: [page.body.innerText, ...[...page.images].map((image) => image.alt)].join(" ").replace(/\s+/g, " "),
    smallest: Math.min(...worded.map((node) => parseFloat(style(node).fontSize))),
    colours: [...new Set(worded.map((node) => JSON.stringify([style(node).color, ...behind(node)])))].map((each) => JSON.parse(each)),
    hiddenBelow: all(".scroll").map((node) => node.scrollHeight - node.clientHeight),
    classesHiddenAcross: Math.max(0, ...all("#classes .scroll").map((node) => node.scrollWidth - node.clientWidth)),
    traitLines: all(".trait bdi").filter((node) => /^(high|low)$/.test(node.innerText)).map((node) => node.getClientRects().length),
    notices: texts(".notice"),
    tiles: texts(".tiles > div"),
    verdict: texts(".verdict"),
    columns: texts("#columns tbody td:first-child"),
    mistakes: texts("#mistakes .cards > li"),
    outliers: texts("#outliers .cards > li"),
    rates: texts(".rates tbody tr"),
    groups: page.querySelector("#groups") && {
      hiddenAcross: all("#groups .scroll").map((node) => node.scrollWidth - node.clientWidth)[0],
      lines: all("#groups tbody bdi").map((node) => node.getClientRects().length),
    },
    matrix: matrix && {
      cells: [...matrix.rows].map((row) => [...row.cells].map((cell) => cell.innerText)),
      grid: style(matrix.rows[1].cells[1]).borderRightWidth,
      scale: texts(".scale i"),
      hiddenAcross: pane.scrollWidth - pane.clientWidth,
      showsBothEnds: isInPane(matrix.rows[1].cells[0]) && isInPane(matrix.rows[1].lastElementChild),
    },
  };
}

onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(frames.map((frame) => [frame.id, measure(frame)])));
};
