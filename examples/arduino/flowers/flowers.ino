// Classifies rows that are typed into the serial monitor, such as "5.1, 3.5, 1.4, 0.2".
//
// It needs an integer header called model.h in its own folder:
//
//     gmmnet fit flowers.csv --target species --max-bytes 1000 --dtype int16 -o small.gmmnet
//     gmmnet compile small.gmmnet --dtype int16 -o examples/arduino/flowers/model.h

#include "model.h"

// Replace this with your sensors, in the order of the model's columns.
static bool readRow(float *row) {
  char line[16 * model_COLUMNS];
  line[Serial.readBytesUntil('\n', line, sizeof line - 1)] = '\0';
  char *rest = line;
  for (int column = 0; column < model_COLUMNS; column++) {
    char *cell = rest + strspn(rest, ", ");
    row[column] = strtod(cell, &rest);
    if (rest == cell) return false;
  }
  return rest[strspn(rest, " \r")] == '\0';
}

void setup() {
  Serial.begin(9600);
}

void loop() {
  float row[model_COLUMNS];
  int16_t q[model_COLUMNS];
  model_result result;

  if (!Serial.available()) return;
  if (!readRow(row)) {
    Serial.println(F("Type one number for each column, with commas between them."));
    return;
  }
  model_quantise(row, q);
  const int best = model_predict(q, &result);
  if (result.outlier) {
    Serial.println(F("none of the classes"));
    return;
  }
  Serial.print(model_class_name(best));
  Serial.println(result.certified ? F(", certified") : F(", too close to certify"));
}
