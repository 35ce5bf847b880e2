// Runs a gmmnet ONNX file in onnxruntime-web. The same module serves the page and Node.
import * as ort from "onnxruntime-web";
import { readTable } from "./table.js";

ort.env.wasm.numThreads = 1; // threads need cross-origin isolation, and a model this small gains nothing

const METADATA_FIELD = 14; // of ONNX's ModelProto

/** The [number, bytes] of each field of a protobuf message that holds bytes. ONNX's others are whole numbers. */
function* fieldsOf(bytes) {
  let at = 0;
  const whole = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (!(bytes[at++] & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const tag = whole(), size = whole();
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(at, (at += size))];
  }
}

/** What the file says of itself. onnxruntime-web has no call that gives a file's metadata. */
function describe(bytes) {
  const stated = new Map();
  for (const [number, entry] of fieldsOf(bytes)) {
    if (number === METADATA_FIELD) stated.set(...[...fieldsOf(entry)].map(([, text]) => new TextDecoder().decode(text)));
  }
  const read = (key) => JSON.parse(stated.get(key) ?? "null");
  if (!read("missing")) throw new Error("This ONNX file is not from this release of gmmnet. Compile the model again.");
  if (read("plain")) throw new Error("A file made with --plain gives only scores. Compile the model without that option.");
  const [columns, levels, units] = [read("columns"), read("levels"), read("described")?.units ?? []];
  return {
    ...Object.fromEntries(["inputs", "missing", "raw", "kind_of_model"].map((key) => [key, read(key)])),
    columns,
    levels,
    levelsOf: (column) => (levels && Object.hasOwn(levels, columns?.[column] ?? column) ? levels[columns?.[column] ?? column] : null),
    unitOf: (column) => units.find((unit) => unit.column === column) ?? {},
  };
}

/** For a file that takes codes: each text's position among the levels, or else -1. */
function codesOf(texts, levels, missing) {
  const spelt = (level) => String(level).trim().normalize().replace(/^(true|false)$/i, (flag) => flag.toLowerCase()).replace(/^(-?\d+)\.0$/, "$1");
  const codes = new Map(levels.map((level, code) => [spelt(level), code]));
  const blanks = missing.filter((mark) => codes.has(mark));
  const blank = codes.get("") ?? (blanks.length === 1 ? codes.get(blanks[0]) : -1);
  return texts.map((text) => codes.get(spelt(text)) ?? (missing.includes(text) ? blank : -1));
}

/** A file made with --raw takes each column as it is. Any other takes one matrix of numbers and codes. */
function inputsFor(session, model, columns) {
  const rows = columns[0].length;
  const tensor = (type, cells, width) =>
    new ort.Tensor(type, { string: Array, float32: Float32Array, float64: Float64Array }[type].from(cells), [rows, width]);
  if (model.raw) return Object.fromEntries(session.inputMetadata.map(({ name, type }, column) => [name, tensor(type, columns[column], 1)]));
  const coded = columns.map((cells, column) => (model.levelsOf(column) ? codesOf(cells, model.levelsOf(column), model.missing) : cells));
  return { X: tensor(session.inputMetadata[0].type, coded[0].flatMap((_, row) => coded.map((cells) => cells[row])), columns.length) };
}

function answerFor(outputs, row, model) {
  const { data, dims: [, classes] } = outputs.log_joint ?? outputs.scores;
  if (!data.subarray(row * classes, (row + 1) * classes).some(Number.isFinite)) return "cannot be scored";
  const flags = ["certified", "outlier"].filter((name) => outputs[name]?.data[row]);
  if (model.kind_of_model !== "density") return [outputs.label.data[row], ...flags].join(" ");
  return `log-density ${data[row].toFixed(2)}${flags.includes("outlier") ? " outlier" : ""}`;
}

/** Takes the file's bytes. Returns a function from a CSV text to a numbered line for each of its rows. */
export async function loadClassifier(buffer) {
  const bytes = new Uint8Array(buffer);
  const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 4 }).catch((cause) => {
    throw new Error("This is no ONNX file. Make one with: gmmnet compile MODEL.gmmnet --raw -o MODEL.onnx", { cause });
  });
  const model = describe(bytes);

  return async (text) => {
    const { numbers, columns } = readTable(text, model);
    const outputs = await session.run(inputsFor(session, model, columns));
    return numbers.map((number, row) => `Row ${number}: ${answerFor(outputs, row, model)}`).join("\n");
  };
}

/** The text of a CSV file's bytes. */
export function textOf(buffer) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(buffer);
  } catch (cause) {
    throw new Error("This table is not text in UTF-8. Save it as “CSV UTF-8”.", { cause });
  }
}
