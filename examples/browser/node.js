// node examples/browser/node.js MODEL.onnx < ROWS.csv
import { readFileSync } from "node:fs";
import { loadClassifier, textOf } from "./classify.js";

try {
  const classify = await loadClassifier(readFileSync(process.argv[2]));
  console.log(await classify(textOf(readFileSync(0))));
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
