// Runs a gmmnet ONNX file in onnxruntime-web. The same module serves the page and Node.
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1; // threads need cross-origin isolation, and a model this small gains nothing

/** Takes the file's bytes. Returns a function from lines of comma-separated numbers to lines of text. */
export async function loadClassifier(bytes) {
  const session = await ort.InferenceSession.create(new Uint8Array(bytes));
  const { type, shape: [, columns] } = session.inputMetadata[0];

  return async (text) => {
    const rows = text.trim().split("\n").map((line) => line.split(",").map(parseFloat));
    if (rows.some((row) => row.length !== columns)) throw new Error(`Each row needs ${columns} numbers.`);
    const cells = (type === "float32" ? Float32Array : Float64Array).from(rows.flat());
    const outputs = await session.run({ X: new ort.Tensor(type, cells, [rows.length, columns]) });
    return rows.map((_, row) => {
      const flags = ["certified", "outlier"].filter((name) => outputs[name]?.data[row]);
      return [outputs.label.data[row], ...flags].join(" ");
    }).join("\n");
  };
}
