// Reads a CSV text into one list of cells for each of a model's columns, as `gmmnet predict` would.

// parseFloat would read "666O.759" as 666, and Number would read "0x1F" as 31.
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const FLAGS = new Map([["true", 1], ["false", 0]]);
const MOST_FAULTS = 5;

const quoted = (text) => JSON.stringify(text.slice(0, 60));
const folded = (name) => name.normalize().toLowerCase().replace(/[\s_]/g, "");

/** The rows, numbered as a spreadsheet shows them. The separator is the commonest one in the first line. */
function split(text) {
  const first = text.trimStart().replace(/"[^"]*"/g, "").split(/[\r\n]/)[0];
  const separator = [",", "\t", ";"].reduce((best, each) => (first.split(each).length > first.split(best).length ? each : best));
  const field = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^"${separator}\\r\\n][^${separator}\\r\\n]*|))(${separator}|\\r\\n?|\\n|$)`, "y");
  const rows = [];
  for (let number = 1, cells = []; field.lastIndex < text.length || cells.length; ) {
    const match = field.exec(text);
    if (!match) throw new Error(`Row ${number}: a quotation mark is not closed where its cell ends.`);
    cells.push((match[1]?.replaceAll('""', '"') ?? match[2]).trim());
    if (match[3] === separator) continue;
    if (cells.length > 1 || cells[0] || match[1] !== undefined) rows.push({ number, cells });
    [number, cells] = [number + 1, []];
  }
  return { rows, separator };
}

/** Where each of the model's columns is in a row, and whether the first row is a header. */
function layOut(first, model) {
  const inOrder = [...Array(model.inputs).keys()], names = model.columns ?? [];
  const places = names.map((name) => (first.includes(name) ? first.indexOf(name) : first.map(folded).indexOf(folded(name))));
  if (names.length && !places.includes(-1)) {
    const repeat = places.find((place) => first.lastIndexOf(first[place]) !== place);
    if (repeat !== undefined) throw new Error(`The header has ${quoted(first[repeat])} twice. Rename one of them.`);
    return { places, hasHeader: true };
  }
  const hasHeader = !first.some((cell) => NUMBER.test(cell)) && first.some((cell) => !model.missing.includes(cell));
  if (names.length && (hasHeader || model.levels || places.some((place) => place >= 0))) {
    const lacking = names.filter((_, column) => places[column] < 0).map(quoted).join(", ");
    throw new Error(`The first row must name the model's columns, and it lacks ${lacking}.`);
  }
  return { places: inOrder, hasHeader: hasHeader && !model.levels, width: model.inputs };
}

/** NaN for a blank, and undefined for what is no number. */
function numberIn(cell, model, { prefix = "", suffix = "", mark = "" }, usualMark) {
  if (model.missing.includes(cell)) return NaN;
  let digits = cell.replace(prefix, "");
  if (suffix && digits.endsWith(suffix)) digits = digits.slice(0, -suffix.length);
  const decimal = mark || usualMark, thousands = decimal === "." ? "," : ".";
  digits = digits.trim().replace(/^([-+]) /, "$1");
  if (mark && new RegExp(`^[-+]?[1-9]\\d{0,2}([${thousands}' ]\\d{3})+([${decimal}]\\d+)?$`).test(digits)) {
    digits = digits.replace(new RegExp(`[${thousands}' ]`, "g"), "");
  }
  const number = digits.includes(thousands) ? NaN : Number(NUMBER.exec(digits.replace(decimal, "."))?.[0]);
  return Number.isFinite(number) ? number : FLAGS.get(cell.toLowerCase());
}

/** Gives the rows' numbers, and each column's texts or numbers. A fault in any row refuses them all. */
export function readTable(text, model) {
  const { rows, separator } = split(text.replace(/^\uFEFF/, ""));
  if (!rows.length) throw new Error("There are no rows. Give a header, and a line for each row.");
  const { places, hasHeader, width = rows[0].cells.length } = layOut(rows[0].cells, model);
  const body = rows.slice(hasHeader ? 1 : 0), faults = [];
  if (!body.length) throw new Error("There is a header, but there are no rows.");
  const hasCommas = body.some(({ cells }) => places.some((place) => /^[-+]?\d+,\d+$/.test(cells[place])));
  const usualMark = separator === ";" && hasCommas ? "," : ".";

  const columns = places.map(() => []);
  for (const { number, cells } of body) {
    if (cells.length !== width) {
      faults.push(`Row ${number}: there should be ${width} cells, but there are ${cells.length}.`);
      continue;
    }
    places.forEach((place, column) => {
      const name = model.columns?.[column], cell = cells[place];
      const value = model.levelsOf(column) ? cell : numberIn(cell, model, model.unitOf(column), usualMark);
      if (value === undefined) faults.push(`Row ${number}, column ${name ? quoted(name) : place + 1}: ${quoted(cell)} is not a number.`);
      columns[column].push(value);
    });
  }
  if (faults.length > MOST_FAULTS) faults.splice(MOST_FAULTS, Infinity, `And ${faults.length - MOST_FAULTS} more.`);
  if (faults.length) throw new Error(faults.join("\n"));
  return { numbers: body.map(({ number }) => number), columns };
}
